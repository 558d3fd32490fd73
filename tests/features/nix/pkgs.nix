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
          outputs = attrs.outputs or [ "out" ];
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
    makeSetupHook =
      { name, propagatedBuildInputs, substitutions }:
      script:
      runCommand name { } ''
        mkdir -p $out/nix-support
        sed 's,@loader@,${substitutions.loader},' ${script} > $out/nix-support/setup-hook
        echo ${toString propagatedBuildInputs} > $out/nix-support/propagated-build-inputs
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
