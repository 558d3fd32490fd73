"""python -m tests.bench.round_trip LIBRARY unpacks its bundles and packs them again, on one core.

It prints the seconds that zstd took, and the size of the largest bundle.
"""

import mmap
import struct
import sys
import time

import zstandard

_SIZES = {2: struct.Struct("<8xII8x"), 3: struct.Struct("<8xQQ8x")}


def frames(data):
    position = 0
    while (position := data.find(b"CCOB", position)) >= 0:
        version, method = struct.unpack_from("<HH", data, position + 4)
        if version in _SIZES and method == 1:
            total, _ = _SIZES[version].unpack_from(data, position)
            yield data[position + _SIZES[version].size : position + total]
            position += total
        else:
            position += 4


def main(path):
    parameters = zstandard.ZstdCompressionParameters(compression_level=3, enable_ldm=True)
    seconds = largest = 0
    with open(path, "rb") as file:
        for frame in frames(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)):
            start = time.perf_counter()
            plain = zstandard.decompress(frame)
            zstandard.ZstdCompressor(compression_params=parameters).compress(plain)
            seconds += time.perf_counter() - start
            largest = max(largest, len(plain))
    print(seconds, largest)


if __name__ == "__main__":
    main(*sys.argv[1:])
