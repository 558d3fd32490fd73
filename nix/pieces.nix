# pieces { shards = 4; } package
#
# One derivation for each GPU and shard. Each is configured as the whole package is, and compiles only its share of
# the device code.
{ lib, buildPackages }:

{
  gpus ? null,
  shards ? 1,
  # For a package whose GPU sources all go into static archives.
  skipOthers ? false,
  # The .ninja_log of an earlier build, or "compile_commands.json".
  balance ? null,
}:
package:

let
  wanted = if gpus != null then gpus else package.gpuTargets or [ ] ++ package.cudaCapabilities or [ ];

  piece =
    gpu: shard:
    let
      launcher = [
        (lib.getExe buildPackages.archsplit)
        "compile"
        "--gpu"
        gpu
        "--shard"
        "${toString shard}/${toString shards}"
      ]
      ++ lib.optionals skipOthers [ "--skip-others" ]
      ++ lib.optionals (balance != null) [ "--balance" "${balance}" ]
      ++ [ "--" ];
      # Not in the environment, where CMake's own trials of the compiler would use it too.
      cmakeFlag = variable: "-DCMAKE_${variable}_LAUNCHER=${builtins.concatStringsSep ";" launcher}";
    in
    # The name stays, so that a piece's paths are as long as those of the merged package.
    package.overrideAttrs (old: {
      # Not the package's own list, to which separateDebugInfo has added an output, and would add it again.
      outputs = lib.intersectLists (import ./families.nix package).others (old.outputs or [ "out" ]);
      archsplitLauncher = toString launcher;
      cmakeFlags =
        old.cmakeFlags or [ ]
        ++ lib.optionals (balance != null) [ "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON" ]
        ++ map cmakeFlag [
          "CUDA_COMPILER"
          "CUDA_LINKER"
          "CXX_COMPILER"
          "CXX_LINKER"
          "HIP_COMPILER"
          "HIP_LINKER"
        ];
      env = old.env or { } // {
        NIX_OUTPATH_USED_AS_RANDOM_SEED = "archsplit0";
      };
      dontArchsplit = true;
      # A piece lacks kernels.
      doCheck = false;
      doInstallCheck = false;
      passthru = old.passthru or { } // {
        archsplitPiece = { inherit gpu package; };
      };
    });
in
if wanted == [ ] then
  throw "pieces: ${package.name} has neither gpuTargets nor cudaCapabilities, so give gpus"
else
  builtins.concatMap (gpu: map (piece gpu) (lib.range 1 shards)) wanted
