# Builds the HIP sample without ROCm: make -C samples OUT=DIR
OUT ?= ../build
LLVM ?= 19
TARGETS ?= gfx803 gfx900 gfx90a:xnack- gfx90a:xnack+ gfx1030 gfx1100

$(OUT)/libsample.so.1: hip/scale.hip hip/offset.hip hip/minimal_hip.h
	mkdir -p $(OUT)
	clang++-$(LLVM) -x hip -nogpuinc -nogpulib -no-hip-rt -fhip-new-launch-api -mcode-object-version=4 -O2 \
		-B/usr/lib/llvm-$(LLVM)/bin $(TARGETS:%=--offload-arch=%) -shared -fPIC -Wl,-soname,$(@F) \
		-o $@ $(filter %.hip,$^)
