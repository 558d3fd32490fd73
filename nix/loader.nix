{ lib, stdenv }:

stdenv.mkDerivation {
  pname = "libarchsplit";
  version = import ./version.nix;

  src = builtins.path {
    name = "loader";
    path = ../splitter/loader;
    filter = path: type: builtins.match ".*\\.[ch]" path != null;
  };

  buildPhase = ''
    runHook preBuild
    $CC -std=gnu11 -O2 -shared -fPIC -fvisibility=hidden -Wl,-z,relro,-z,now,-z,defs,-z,noexecstack \
      -Wl,-soname,libarchsplit.so.1 -o libarchsplit.so.1 *.c
    runHook postBuild
  '';

  installPhase = ''
    runHook preInstall
    install -Dt "$out/lib" libarchsplit.so.1
    runHook postInstall
  '';

  meta = {
    description = "Loader that gives a split library its GPU code";
    license = lib.licenses.mit;
    platforms = [
      "aarch64-linux"
      "x86_64-linux"
    ];
  };
}
