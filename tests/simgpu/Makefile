CFLAGS ?= -O2 -g -Wall -Wextra -Werror -Wno-unused-parameter

all: libhsa-runtime64.so.1 probe

libhsa-runtime64.so.1: simgpu.c unsupported.c simgpu.map
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -shared -fPIC -Wl,-soname,$@ \
		-Wl,--version-script=simgpu.map -o $@ simgpu.c unsupported.c

probe: probe.c
	$(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -rdynamic -o $@ probe.c -ldl

clean:
	rm -f libhsa-runtime64.so.1 probe

.PHONY: all clean
