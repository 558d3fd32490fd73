# merge (pieces { shards = 4; } package)
#
# The package, with its outputs, made from pieces. It is checked against the GPUs that they are for.
{
  lib,
  runCommand,
  archsplitHook,
}:

pieces:

let
  inherit ((builtins.head pieces).archsplitPiece) package;
  hasDebug = package.separateDebugInfo or false;
  others = lib.subtractLists (if hasDebug then [ "debug" ] else [ ]) (import ./families.nix package).others;

  settings = builtins.intersectAttrs {
    pname = null;
    version = null;
    outputs = null;
    archsplitCheckFlags = null;
    archsplitConfig = null;
    archsplitFamilies = null;
  } package;

  # Each piece has its own paths in its files, and they must be the same to merge.
  take = number: piece: ''
    mkdir -p builds/${toString number}
    ${lib.concatMapStrings (output: ''
      copyOutput ${piece.${output}} builds/${toString number}/${output}
    '') others}
    replaceHashes builds/${toString number} ${toString (map (output: "${piece.${output}} ${builtins.placeholder output}") others)}
    ${if hasDebug then "addDebugFiles ${piece.debug} ${builtins.placeholder "debug"}" else ""}
  '';
in
runCommand package.name
  (
    settings
    // {
      nativeBuildInputs = [ archsplitHook ];
      gpuTargets = lib.unique (map (piece: piece.archsplitPiece.gpu) pieces);
      # withFamilies follows the inputs. As real ones they would only be downloaded.
      passthru = package.passthru or { } // {
        buildInputs = package.buildInputs or [ ];
        propagatedBuildInputs = package.propagatedBuildInputs or [ ];
      };
      meta = package.meta or { };
    }
  )
  ''
    source ${./relocate.sh}
    ${lib.concatStrings (lib.imap1 take pieces)}
    archsplitOutputs builds/*
  ''
