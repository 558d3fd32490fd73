{
  lib,
  makeSetupHook,
  archsplit,
  libarchsplit,
  targetPackages,
}:

# archsplit is not propagated, for it would bring its Python and that one's hook into the user's build.
makeSetupHook {
  name = "archsplit-hook";
  substitutions = {
    archsplit = lib.getExe archsplit;
    # The loader runs where the package does, which in a cross build is not where the hook does.
    loader = "${targetPackages.libarchsplit or libarchsplit}/lib/libarchsplit.so.1";
  };
} ./setup-hook.sh
