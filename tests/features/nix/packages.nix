# The packages that the tests build.
{ pkgs }:

let
  inherit (pkgs) stdenv archsplitHook;
  inherit (pkgs.archsplitTools) withFamilies pieces merge;
  samples = builtins.path {
    name = "samples";
    path = ../../../samples;
  };
in
rec {
  inherit withFamilies pieces merge;
  inherit (pkgs) symlinkJoin buildEnv runCommand;

  # Like rocBLAS, it has a data file for each GPU, and the place of those compiled in.
  sample = stdenv.mkDerivation {
    pname = "sample";
    version = "1.0";
    outputs = [ "out" "dev" "gfx9" "gfx10" ];
    src = samples;
    nativeBuildInputs = [ archsplitHook ];
    gpuTargets = [ "gfx900" "gfx1030" ];
    cmakeFlags = [ "-DCMAKE_CXX_COMPILER=clang++-19" "-DCMAKE_INSTALL_LIBDIR=lib" ];
    configurePhase = ''
      echo "extern \"C\" const char *sample_data() { return \"$out/lib/rocblas/library\"; }" >> hip/scale.hip
      # HIP 5.2 wants every source to have code for the GPU.
      sed -i 's/;--offload-arch=gfx900"/;''${every_target}"/' cmake/CMakeLists.txt
      flags=() && concatTo flags cmakeFlags
      cmake -S cmake -B build "''${flags[@]}" -DCMAKE_CXX_FLAGS="-O2 -B/usr/lib/llvm-19/bin" -DCMAKE_INSTALL_PREFIX=$out
    '';
    buildPhase = "cmake --build build";
    installPhase = ''
      cmake --install build
      install -Dt $dev/include hip/minimal_hip.h
      mkdir -p $out/lib/rocblas/library && cd $out/lib/rocblas/library
      for gpu in gfx900 gfx1030; do echo "data for $gpu" > TensileLibrary_lazy_$gpu.dat; done
      ln -s $out/lib/libsample.so.1 $out/lib/libalias.so
      mkdir $dev/lib && ln -s $out/lib/libsample.so.1 $dev/lib/libsample.so
    '';
  };
  changed = attrs: sample.overrideAttrs (old: attrs);

  # Neither knows of archsplit.
  middleOn =
    library:
    stdenv.mkDerivation {
      name = "middle";
      dontUnpack = true;
      buildInputs = [ library.dev library ];
      installPhase = ''
        mkdir -p $out/lib
        echo 'char *sample_data(void); char *middle(void) { return sample_data(); }' |
          gcc -shared -fPIC -xc - -xnone ${library}/lib/libsample.so -Wl,-rpath,${library}/lib -o $out/lib/libmiddle.so
      '';
    };
  consumerOf =
    library:
    let
      middle = middleOn library;
    in
    stdenv.mkDerivation {
      name = "consumer";
      dontUnpack = true;
      buildInputs = [ middle null ];
      installPhase = ''
        mkdir -p $out/lib
        echo 'char *middle(void); char *data(void) { return middle(); }' |
          gcc -shared -fPIC -xc - -L${middle}/lib -lmiddle -Wl,-rpath,${middle}/lib -o $out/lib/libconsumer.so
      '';
    };

  # As nixpkgs' torch has ROCm, and as withPackages has the modules that a module requires.
  moduleOn =
    library:
    let
      toolkit = pkgs.symlinkJoin { name = "toolkit"; paths = [ (consumerOf library) library ]; };
    in
    pkgs.runCommand "module" { buildInputs = [ toolkit ]; } "mkdir $out; ln -s ${toolkit} $out/toolkit";
  userOf = module: pkgs.runCommand "user" { passthru.requiredPythonModules = [ module ]; } "mkdir $out";
  withPackages = module: pkgs.buildEnv { name = "python-env"; paths = [ module ] ++ module.requiredPythonModules; };

  prebuilt =
    library: attrs:
    stdenv.mkDerivation (
      {
        name = "prebuilt";
        dontUnpack = true;
        nativeBuildInputs = [ archsplitHook ];
        installPhase = "install -D ${library} \${lib-$out}/lib/libsample.so.1 && mkdir -p $out";
      }
      // attrs
    );
}
