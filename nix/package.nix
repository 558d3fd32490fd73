{
  lib,
  python3Packages,
  libarchsplit,
}:

python3Packages.buildPythonApplication {
  pname = "archsplit";
  version = import ./version.nix;
  pyproject = true;

  src = lib.fileset.toSource {
    root = ../.;
    fileset = lib.fileset.unions [
      ../LICENSE
      ../README.md
      ../debian-templates
      ../pyproject.toml
      ../splitter
    ];
  };

  build-system = [ python3Packages.hatchling ];

  # The loader comes from its own derivation, and not from zig.
  env.HATCH_BUILD_NO_HOOKS = "1";

  dependencies = with python3Packages; [
    capstone
    installer
    lief
    lz4
    packaging
    pyelftools
    python-debian
    rich
    typer
    xxhash
    msgpack
    zlib-ng
    ahocorasick-rs
    zstandard
  ];

  # Their upper limits are for start-up time and for `join`, and no result is wrong beyond them.
  pythonRelaxDeps = [
    "typer"
    "zstandard"
  ];

  # With a loader at hand it needs no compiler.
  makeWrapperArgs = [
    "--set-default"
    "ARCHSPLIT_LOADER"
    "${libarchsplit}/lib/libarchsplit.so.1"
  ];

  # The tests download Debian's packages.
  doCheck = false;
  pythonImportsCheck = [ "splitter" ];

  meta = {
    description = "Split ROCm and CUDA libraries into one output per GPU family";
    license = lib.licenses.mit;
    mainProgram = "archsplit";
    platforms = lib.platforms.linux;
  };
}
