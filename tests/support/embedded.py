"""The sample that reaches its code by address, and a scan for such code that shares nothing with archsplit's."""

import hashlib
import json
import mmap
import random
import re
import struct
import sys
import tempfile
from pathlib import Path

import zstandard

from tests.support import build, code_files, formats
from tests.support.linking import linker_options
from tests.support.loading import NO_GPUS, execute
from tests.support.shell import CACHE, made_once, run

WAYS = ("pair", "row", "direct")
CAPABILITIES = (75, 80, 90)


_WHEELS = {
    "cuBLASLt 13": ("nvidia-cublas==13.1.1.3", "libcublasLt.so.13"),
    "cuDNN": ("nvidia-cudnn-cu13==9.24.0.43", "libcudnn_engines_precompiled.so.9"),
    "cuFFT": ("nvidia-cufft==12.0.0.61", "libcufft.so.12"),
    "cuSPARSELt": ("nvidia-cusparselt-cu13==0.8.1", "libcusparseLt.so.0"),
}


def nvidia_library(name):
    """From the wheel that PyTorch 2.14 uses."""
    wheel, file = _WHEELS[name]
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", wheel, "--target"]
    return next(made_once(CACHE / "wheels" / wheel, lambda into: run(*install, into)).rglob(file))


def cubin(capability):
    return build.nvcc("k.cubin", "-cubin", f"-arch=sm_{capability}", build.SAMPLES / "cuda/offset.cu").read_bytes()


def cuda_blobs():
    """By way and then by capability: fatbins, and zstd frames of cubins. All are long enough to be cut out."""

    def filler(*seed):
        return random.Random(str(seed)).randbytes(300_000)

    def fatbin(way, capability):
        return formats.make_fatbin([(2, capability, 0, filler(way, capability))])

    return [
        [fatbin("pair", each) for each in CAPABILITIES],
        [zstandard.compress(code_files.cubin(each, filler("row", each))) for each in CAPABILITIES],
        [fatbin("direct", each) for each in CAPABILITIES],
    ]


def reaching(blobs, *inputs, linker="bfd", arch="amd64", kind="library"):
    """The sample around those blobs, linked with any other inputs."""
    files = {f"{way}{n}": blob for way, own in zip(WAYS, blobs, strict=True) for n, blob in enumerate(own)}

    def write(into):
        for name, content in files.items():
            (into / name).write_bytes(content)

    directory = made_once(CACHE / "built" / hashlib.sha256(b"".join(files.values())).hexdigest()[:16], write)
    sources = [build.SAMPLES / "embedded/reach.c", *([] if kind == "library" else [build.PROGRAMS / "show_blobs.c"])]
    as_c = [word for source in sources for word in ("-xc", source)]
    options = ["-O2", "-fPIC", f"-Wa,-I{directory}", *as_c, "-xnone", *linker_options(linker, arch), *inputs]
    if kind == "library":
        return build.link(*options, "-Wl,--no-as-needed", arch=arch, name="libreach.so.1")
    return build.link(*options, "-pie" if kind == "pie" else "-no-pie", arch=arch, name="reach", shared=False)


def reached(path, arch="amd64", sanitized=False, **options):
    """Runs the sample. The result's `blobs` are what it finds at their addresses."""
    with tempfile.TemporaryDirectory() as saved:
        command = [build.show_blobs(arch, sanitized), saved, path] if ".so" in path.name else [path, saved]
        result = execute(*command, arch=arch, sanitized=sanitized, **options)
        result.blobs = [[Path(saved, f"{way}.{number}").read_bytes() for number in range(3)] for way in range(3)]
    return result


def scan(library):
    """(address, size, SHA-256, entries) of each fatbin and compressed cubin outside the GPU sections.

    An entry is (whether it is a cubin, capability, suffix).
    """
    rows = re.findall(r"\] (\S+) +PROGBITS +(\w+) (\w+) (\w+) \w\w +[A-Za-z]*A", run("readelf", "-SW", library).stdout)
    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        for name, *numbers in rows:
            address, start, size = (int(number, 16) for number in numbers)
            position = start if "fatbin" not in name and name != ".text" else start + size
            while found := _SIGNS.search(data, position, start + size):
                at = found.start()
                length, entries = (_fatbin if data[at] == 0x50 else _frame)(data, at)
                position = at + max(length, 1)
                if entries:
                    yield address + at - start, length, hashlib.sha256(data[at : at + length]).hexdigest(), entries


_SIGNS = re.compile(rb"\x50\xed\x55\xba\x01\x00\x10\x00|\x28\xb5\x2f\xfd")


def _fatbin(data, at):
    size = 16 + struct.unpack_from("<Q", data, at + 8)[0]
    suffixes = {0x100000: "a", 0x200000: "f", 0: ""}
    entries = formats.fatbin_entries(data[at : at + size])
    return size, [(k == 2, n, suffixes[struct.unpack_from("<Q", raw, 40)[0] & 0x300000]) for k, n, raw in entries]


def _frame(data, at):
    decoder, end, plain = zstandard.ZstdDecompressor().decompressobj(), at, b""
    try:
        while not decoder.eof and end < len(data):
            plain = (plain + decoder.decompress(data[end : end + 65536]))[:64]
            end = min(end + 65536, len(data))
    except zstandard.ZstdError:
        return 0, []
    is_cubin = plain.startswith(b"\x7fELF") and plain[18] == 190
    return end - at - len(decoder.unused_data), [(True, plain[49 if plain[8] >= 8 else 48], "")] * is_cubin


def could_run(entries, gpu):
    """By NVIDIA's documented rules."""
    return any(
        number == gpu if suffix == "a" else number <= gpu and (number // 10 == gpu // 10 or not (is_cubin or suffix))
        for is_cubin, number, suffix in entries
    )


def digests_in_memory(library, ranges, search_path=()):
    """The SHA-256 of each (address, size) after `dlopen`."""
    program = """
import ctypes, hashlib, json, sys
base = ctypes.c_uint64.from_address(ctypes.CDLL(sys.argv[1])._handle).value
print(json.dumps([hashlib.sha256(ctypes.string_at(base + at, size)).hexdigest() for at, size in json.load(sys.stdin)]))
"""
    env = {"LD_LIBRARY_PATH": ":".join(map(str, [build.loader().parent, *search_path])), **NO_GPUS}
    result = run(sys.executable, "-c", program, library, input=json.dumps(list(ranges)), env=env)
    assert result.stderr == ""
    return json.loads(result.stdout)
