# A stand-in for nixpkgs, with archsplit's overlay. `setup` and `lib` can be given the real ones.
{
  python,
  lib ? import ./lib.nix,
  setup ? ./setup.sh,
  everywhere ? { },
}:

let
  mkDerivation =
    attrs:
    let
      plain = derivation (
        everywhere
        // removeAttrs attrs [ "env" "meta" "passthru" ]
        // attrs.env or { }
        // {
          name = attrs.name or "${attrs.pname}-${attrs.version}";
          outputs = attrs.outputs or [ "out" ] ++ (if attrs.separateDebugInfo or false then [ "debug" ] else [ ]);
          system = builtins.currentSystem;
          builder = "/bin/bash";
          args = [ "-ec" "[[ ! -e .attrs.sh ]] || source .attrs.sh; source ${setup}; genericBuild" ];
        }
      );
      extras = attrs.passthru or { } // {
        passthru = attrs.passthru or { };
        meta = attrs.meta or { };
        overrideAttrs = change: mkDerivation (attrs // change attrs);
      };
      outputs = builtins.listToAttrs (
        map (name: {
          inherit name;
          value = plain.${name} // extras // outputs // { outputSpecified = true; };
        }) plain.outputs
      );
    in
    plain // extras // outputs;

  base = rec {
    inherit lib;
    stdenv = { mkDerivation = attrs: mkDerivation ({ CC = "gcc"; } // attrs); };
    buildPackages = pkgs;
    targetPackages = pkgs;
    callPackage = file: given: import file (builtins.intersectAttrs (builtins.functionArgs (import file)) pkgs // given);
    runCommand = name: attrs: buildCommand: mkDerivation (attrs // { inherit name buildCommand; });
    # As in nixpkgs, the first keeps only the text of its paths, and the second keeps them in passthru.
    symlinkJoin = { name, paths }: runCommand name { paths = map (path: "${path}") paths; } (linkAll paths);
    buildEnv = { name, paths, passthru ? { } }: runCommand name { passthru = passthru // { inherit paths; }; } (linkAll paths);
    linkAll = paths: "mkdir $out; for path in ${toString paths}; do cp -rsf --no-preserve=mode $path/. $out; done";
    makeSetupHook =
      { name, substitutions }:
      script:
      runCommand name { } ''
        mkdir -p $out/nix-support
        sed 's,@loader@,${substitutions.loader},; s,@archsplit@,${substitutions.archsplit},' ${script} > $out/nix-support/setup-hook
      '';
  };

  # Python's packages are not to be had here, so this is the archsplit that the tests run.
  archsplit = base.runCommand "archsplit" { meta.mainProgram = "archsplit"; } ''
    mkdir -p $out/bin
    printf '#!/bin/sh\nexec %s -m splitter "$@"\n' '${python}' > $out/bin/archsplit
    chmod +x $out/bin/archsplit
  '';

  pkgs = base // import ../../../nix/overlay.nix pkgs base // { inherit archsplit; };
in
pkgs
