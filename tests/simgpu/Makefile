CFLAGS ?= -O2 -g -Wall -Wextra -Werror -Wno-unused-parameter
RUNTIME := agents.c code_objects.c queues.c dispatch.c disassembly.c instructions.c unsupported.c
PROGRAMS := probe compute

all: libhsa-runtime64.so.1 $(PROGRAMS)

libhsa-runtime64.so.1: $(RUNTIME) simgpu.h simgpu.map
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -Wl,-soname,$@ \
		-Wl,--version-script=simgpu.map -o $@ $(RUNTIME) -lm
	ln -sf $@ libhsa-runtime64.so

$(PROGRAMS): %: %.c
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -rdynamic -o $@ $< -ldl

clean:
	rm -f libhsa-runtime64.so* $(PROGRAMS)

.PHONY: all clean
