# Adds archsplit to nixpkgs. docs/nix.md says how to use it.
final: prev: {
  archsplit = final.callPackage ./package.nix { };
  libarchsplit = final.callPackage ./loader.nix { };
  archsplitHook = final.callPackage ./hook.nix { };
  archsplitTools = {
    withFamilies = final.callPackage ./with-families.nix { };
    pieces = final.callPackage ./pieces.nix { };
    merge = final.callPackage ./merge.nix { };
  };
}
