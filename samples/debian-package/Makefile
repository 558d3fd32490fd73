# An ordinary GPU library's build. Nothing here knows about archsplit.
GPU_TARGETS ?= gfx900 gfx906 gfx1030 gfx1100
LIBDIR ?= /usr/lib
CLANG = $(LAUNCHER) clang++-19 -B/usr/lib/llvm-19/bin
HIP = $(CLANG) -x hip -nogpuinc -nogpulib -fhip-new-launch-api -mcode-object-version=4 -O2
RUNTIME = $(lastword $(wildcard $(LIBDIR)/libamdhip64.so.?))
DATA = $(GPU_TARGETS:%=offset_%.hsaco)

all: libhipsample.so.1 answer $(DATA)

%.o: src/%.hip
	$(HIP) $(GPU_TARGETS:%=--offload-arch=%) -cuid=$* -fPIC -Xarch_host -g -Xarch_host -gdwarf-aranges -ffile-prefix-map=$(CURDIR)=. -c $< -o $@

libhipsample.so.1: scale.o offset.o
	$(CLANG) -fuse-ld=lld $(LDFLAGS) -shared -Wl,-soname,$@,--build-id=sha1 $^ $(RUNTIME) -o $@

# Stands for the per-GPU files that libraries such as rocBLAS open at run time.
offset_%.hsaco: src/offset.hip
	$(HIP) --offload-arch=$* -cuid=offset --cuda-device-only --no-gpu-bundle-output -c $< -o $@

answer: answer.c libhipsample.so.1
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $^ -o $@

install: all
	install -D -m644 -t $(DESTDIR)$(LIBDIR) libhipsample.so.1
	ln -sf libhipsample.so.1 $(DESTDIR)$(LIBDIR)/libhipsample.so
	install -D -m644 -t $(DESTDIR)$(LIBDIR)/hipsample1 $(DATA)
	install -D -m644 -t $(DESTDIR)/usr/include hipsample.h
	install -D -t $(DESTDIR)/usr/libexec/hipsample answer

clean:
	rm -f *.o *.hsaco libhipsample.so.1 answer
