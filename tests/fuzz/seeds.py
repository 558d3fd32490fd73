"""Small sound inputs to start from, and the mutations of the seeded test."""

import random
import re
import struct
import sys
from dataclasses import replace

import zstandard

from splitter.base.choices import Compression
from splitter.base.session import open_session
from splitter.formats.disk import read_directory
from splitter.formats.rpm import planning
from splitter.formats.rpm.label import labelled
from splitter.formats.rpm.writing import write_rpms
from splitter.store.pack_format import PackEntry, PackIndex, Piece
from tests.support import build, embedded, formats, kpack
from tests.support.hosts import library_around
from tests.support.loading import split_trees
from tests.support.packages import make_deb, make_tree
from tests.support.shell import LIBDIR, run

# The descriptor that tests/fuzz/fuzz_pack.c pretends to have: one container of each shape.
_SHAPES = [None, None, (1, "zlib"), (2, "zstd"), (3, "zstd")]


def hip_library():
    return build.link(
        build.hip_object("offset", "gfx900 gfx1030"),
        build.hip_object("scale", "gfx900", "--offload-compress", "-DTABLE_SIZE=4"),
    )


def cuda_library():
    """Without the static runtime, which would take nearly all the mutations."""
    flags = ("-DTABLE_SIZE=4", "-Xfatbin=-compress-all")
    return build.link(
        build.cuda_object("offset", "sm_80 sm_90 compute_90"),
        build.cuda_object("scale", "sm_80", *flags, "--compress-mode=speed"),
    )


def deb(directory, compression="none"):
    files = {f"{LIBDIR}/libsample.so.1": hip_library(), f"{LIBDIR}/libsample.so": "libsample.so.1"}
    return make_deb(
        make_tree(directory / compression, files | {f"{LIBDIR}/rocblas/library/TensileLibrary_a_gfx900.dat": b"a"}),
        compression,
    )


def rpm(directory):
    """archsplit's own writer makes it, without the digests, which would stop every mutation at once."""
    tree = read_directory(deb(directory / "for-rpm").with_suffix(""), without=lambda path: path == "DEBIAN")
    header = planning.new_header("sample", "1-1", "x86_64", "seed")
    with open_session() as session, session.scratch_space():
        write_rpms({directory / "a.rpm": replace(labelled(tree, header), compression=Compression.NONE)}, session)
    data = (directory / "a.rpm").read_bytes()
    for tag, type in ((269, 6), (273, 6), (1035, 8)):
        data = data.replace(struct.pack(">II", tag, type), struct.pack(">II", tag + 9000, type), 1)
    (directory / "a.rpm").write_bytes(data)
    return directory / "a.rpm"


def databases():
    """rpm's, with one package, in the two forms that archsplit reads by itself."""
    blob = planning.new_header("sample", "1-1", "x86_64", "seed").encode(63)[8:]
    ndb = struct.pack("<4s8xI16x4sII4x", b"RpmP", 1, b"Slot", 1, 256).ljust(4096, b"\0")
    start = struct.pack("<12xI4xI", 0x061561, 512).ljust(512, b"\0")
    page = struct.pack("<12xII2xHxB", 0, 0, len(blob), 7) + blob
    return [ndb + struct.pack("<12xI", len(blob)) + blob, start + page.ljust(512, b"\0")]


def packs(directory):
    plain = formats.make_bundle({formats.hip_id("gfx900"): b"9" * 999, formats.hip_id("gfx1030"): b"10"})
    fatbin = formats.make_fatbin([(2, 80, 0, bytes(40_000)), (2, 90, 0, bytes(8))])
    containers = [plain, fatbin, *(formats.make_ccob(plain, *shape) for shape in _SHAPES[2:])]
    return sorted(split_trees(library_around(directory, containers), directory / "packs").rglob("*.pack"))


def later_pack():
    """With the image and the blobs that fuzz_pack.c expects after those containers."""

    def piece(number, format, offset, size):
        return Piece(number, (format, 0, 0), [PackEntry((0, "gfx900", 0), 1, 0, size)], offset, size, size)

    pieces = [piece(5, 4, 1000, 64), piece(6, 5, 4104, 40_000), piece(7, 5, 44_104, 40_000)]
    return PackIndex(b"\x20\x03".ljust(16), ["gfx900"], pieces, 84_104).encode().ljust(84_104, b"\0")


def with_blobs():
    """Bare and compressed code objects, and a fatbin, all reached by address."""
    cubin = embedded.cubin(80)
    ptx = build.nvcc("k.ptx", "-ptx", build.SAMPLES / "cuda/offset.cu").read_bytes()
    fatbins = [formats.make_fatbin([(2, each, 0, bytes(8))]) for each in (75, 80, 90)]
    return embedded.reaching([fatbins, [cubin, zstandard.compress(cubin), ptx], fatbins])


def unsplittable(directory):
    """What is only read: archives, bitcode with its tables, and concatenated entries."""
    rdc = [build.hip_object("guarded", "gfx900", "-fgpu-rdc", *more) for more in ([], ["--offload-new-driver"])]
    entries = formats.make_concatenated(80, 90)
    files = {"k_sm80.fatbin": formats.fatbin_of(entries), "gfx900/k.o": rdc[0], "link.so": "gfx900/k.o"}
    make_tree(directory / "content", files, name=None)
    run("tar", "-C", directory / "content", "-cf", directory / "a.tar", ".")
    run("tar", "-C", directory, "-czf", directory / "content/b.tar.gz", "content/k_sm80.fatbin")
    run(sys.executable, "-m", "zipfile", "-c", directory / "a.zip", directory / "content")
    return [*rdc, *(directory / name for name in ("a.tar", "a.zip", "content/k_sm80.fatbin"))]


def kpacked(directory):
    """A library that ROCm's kpack has split, and an archive of each scheme."""
    library = kpack.split(build.hip_library("gfx900"), directory / "plain")
    kpack.split(build.hip_library("gfx900"), directory / "zstd", compressed=True)
    return [library, *sorted(directory.glob("*/.kpack/*"))]


def for_parsers(directory):
    run("ar", "rc", directory / "archive.a", build.hip_object("offset", "gfx900", "-fgpu-rdc", "--offload-new-driver"))
    files = [
        hip_library(),
        cuda_library(),
        with_blobs(),
        deb(directory),
        deb(directory, "xz"),
        rpm(directory),
        directory / "archive.a",
        *packs(directory),
        *unsplittable(directory),
        *kpacked(directory),
    ]
    files += [*directory.rglob("record"), *directory.rglob("*.manifest"), *directory.glob("*.bin")]
    files += [build.nvcc("k", option, build.SAMPLES / "cuda/offset.cu") for option in ("-ptx", "-cubin", "-fatbin")]
    config = b"#\nby = 'target'\nexclude = ['a*']\n[families]\na = ['gfx900', 8.6]\n[[data]]\npatterns = ['{gpu}']\n"
    return [*(file.read_bytes() for file in files), config, *databases()]


def mutations(data, count):
    """Most changes land in headers and tables, where they matter."""
    magics = rb"\x7fELF|__CLANG|CCOB|\x50\xed\x55\xba|ustar|debian-binary|Package:|FPIH|\xb1\x43\x62\x46|\.tar"
    magics += rb"|PK[\x01-\x05]|BC\xc0\xde|\x10\xff\x10\xad|\x28\xb5\x2f\xfd|KPAK|HIPK|gfx_arches|kpack_search"
    magics += rb"|\x8e\xad\xe8|070701"
    tables = [found.start() for found in re.finditer(magics, data)] + [len(data) - 2000]
    values = [b"\0" * 8, b"\xff" * 8, b"\xff\xff\xff\x7f", b"\x01", b"\x80", b"/../", b"\n"]
    for seed in range(count):
        chance, mutated = random.Random(seed), bytearray(data)
        for _ in range(chance.randint(1, 4)):
            near = chance.choice(tables) + chance.randrange(chance.choice([64, 300, 2000]))
            at = (near if chance.random() < 0.7 else chance.randrange(len(data))) % len(data)
            value = chance.choice(values) if chance.random() < 0.5 else chance.randbytes(chance.choice([1, 1, 2, 4]))
            mutated[at : at + len(value)] = value
        yield bytes(mutated[: chance.randrange(len(data))] if seed % 25 == 0 else mutated)
