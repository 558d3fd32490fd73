{
  makeSetupHook,
  archsplit,
  libarchsplit,
  targetPackages,
}:

makeSetupHook {
  name = "archsplit-hook";
  propagatedBuildInputs = [ archsplit ];
  # The loader runs where the package does, which in a cross build is not where the hook does.
  substitutions.loader = "${targetPackages.libarchsplit or libarchsplit}/lib/libarchsplit.so.1";
} ./setup-hook.sh
