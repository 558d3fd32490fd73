"""Compressing a bundle again, to the compiler's very bytes where that can be done."""

import ctypes
import mmap
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import zstandard

from splitter.base.limits import MIB
from splitter.base.span import WINDOW, Span
from splitter.base.stream import Stream

_LLVM_DEFAULT_LEVEL = {"zlib": 6, "zstd": 3}
_ZSTD_LEVEL, _ZSTD_LONG_MATCHES, _ZSTD_END = 100, 160, 2
# So many bytes of the first block rule out nearly every wrong recipe.
_TELLING_START = 256


@dataclass(frozen=True)
class Recipe:
    """The settings of a compressor."""

    codec: str
    level: int
    long_matches: bool = False


# Takes the plain bytes, the recipe, and whether to compress in one call. LLVM does, whatever the size, and zstd cuts
# its blocks differently when it is fed in parts.
Encoder = Callable[[Span, Recipe, bool], Iterator[bytes]]


def encodings(plain: Span, recipe: Recipe) -> Iterator[Iterator[bytes]]:
    """The recipe's result from each implementation on this machine. Versions of zstd differ."""
    for encoder in _encoders(recipe.codec):
        yield encoder(plain, recipe, True)


def default_recipe(codec: str) -> Recipe:
    return Recipe(codec, _LLVM_DEFAULT_LEVEL[codec], long_matches=codec == "zstd")


def compressed(plain: Span, codec: str) -> Iterator[bytes]:
    """The bytes compressed as the compiler would by default, with the encoder that every installation has."""
    return _encoders(codec)[0](plain, default_recipe(codec), False)


def all_recipes(codec: str, plain_size: int) -> list[Recipe]:
    if codec == "zlib":
        return [Recipe(codec, level) for level in range(1, 10)]
    # Above level 19 the tables for a large input take most of a gigabyte.
    levels = range(1, 23 if plain_size <= 4 * MIB else 20)
    return [Recipe(codec, level, long_matches) for level in levels for long_matches in (True, False)]


def reproduces(plain: Span, recipe: Recipe, compressed: Span, is_likely: bool = False) -> bool:
    """Whether some encoder on this machine gives exactly those bytes. An unlikely recipe gets a short trial first."""
    for encoder in _encoders(recipe.codec):
        if plain.size > WINDOW and not is_likely:
            start = Stream(encoder(plain, recipe, False), plain.name).read(_TELLING_START)
            if start != compressed.head(_TELLING_START):
                continue
        expected = Stream(compressed.windows(), compressed.name)
        chunks = encoder(plain, recipe, True)
        if all(expected.read(len(chunk)) == chunk for chunk in chunks) and expected.position == compressed.size:
            return True
    return False


def begins_by_default(plain: Stream, size: int, compressed: Span) -> bool:
    """Whether zstd with the compiler's default settings begins with the same bytes. It reads little of `plain`."""
    encoder = _compressor(default_recipe("zstd")).compressobj(size)
    start = b"".join(map(encoder.compress, plain.up_to(zstandard.BLOCKSIZE_MAX + 1)))
    start += encoder.flush() if plain.position == size else b""
    return start[:_TELLING_START] == compressed.head(_TELLING_START)


def fitting(plain: Span, codec: str, room: int) -> Iterator[bytes] | None:
    """Some encoding of at most `room` bytes, for when the original cannot be reproduced."""
    for level in (6, 9) if codec == "zlib" else (3, 9, 19):
        recipe = Recipe(codec, level, long_matches=codec == "zstd")
        for encoder in _encoders(codec):
            if sum(map(len, encoder(plain, recipe, True))) <= room:
                return encoder(plain, recipe, True)
    return None


@cache
def _encoders(codec: str) -> list[Encoder]:
    if codec == "zlib":
        return [_zlib]
    # This machine's own compiler uses the system's library.
    with suppress(OSError, AttributeError):
        if (system := _SystemZstd()).version != zstandard.ZSTD_VERSION:
            return [_bundled_zstd, system]
    return [_bundled_zstd]


def _zlib(plain: Span, recipe: Recipe, at_once: bool) -> Iterator[bytes]:
    encoder = zlib.compressobj(recipe.level)
    yield from map(encoder.compress, plain.windows())
    yield encoder.flush()


def _compressor(recipe: Recipe) -> zstandard.ZstdCompressor:
    parameters = zstandard.ZstdCompressionParameters(compression_level=recipe.level, enable_ldm=recipe.long_matches)
    return zstandard.ZstdCompressor(compression_params=parameters)


def _bundled_zstd(plain: Span, recipe: Recipe, at_once: bool) -> Iterator[bytes]:
    compressor = _compressor(recipe)
    if at_once or plain.size <= WINDOW:
        yield from Span.of_bytes(compressor.compress(plain.mapped())).windows()
        return
    encoder = compressor.compressobj(plain.size)
    yield from map(encoder.compress, plain.windows())
    yield encoder.flush()


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("position", ctypes.c_size_t))

    @classmethod
    def over(cls, memory: memoryview) -> "_Buffer":
        return cls(ctypes.addressof((ctypes.c_char * 0).from_buffer(memory)), len(memory), 0)


class _SystemZstd:
    def __init__(self) -> None:
        self._zstd = zstd = ctypes.CDLL("libzstd.so.1")
        zstd.ZSTD_createCCtx.restype = ctypes.c_void_p
        zstd.ZSTD_compressStream2.restype = ctypes.c_ssize_t
        number = zstd.ZSTD_versionNumber()
        self.version = (number // 10000, number // 100 % 100, number % 100)

    def __call__(self, plain: Span, recipe: Recipe, at_once: bool) -> Iterator[bytes]:
        zstd = self._zstd
        context = ctypes.c_void_p(zstd.ZSTD_createCCtx())
        if not context:
            raise MemoryError
        try:
            zstd.ZSTD_CCtx_setParameter(context, _ZSTD_LEVEL, recipe.level)
            zstd.ZSTD_CCtx_setParameter(context, _ZSTD_LONG_MATCHES, int(recipe.long_matches))
            zstd.ZSTD_CCtx_setPledgedSrcSize(context, ctypes.c_ulonglong(plain.size))
            step = max(plain.size, 1) if at_once else WINDOW
            # Only the pages that zstd fills take memory.
            space = memoryview(mmap.mmap(-1, step + step // 128 + 1024))
            whole = plain.mapped()
            for start in range(0, plain.size, step):
                end = _ZSTD_END if start + step >= plain.size else 0
                source, unflushed = _Buffer.over(whole[start : start + step]), 1
                while source.position < source.size or (end and unflushed):
                    sink = _Buffer.over(space)
                    unflushed = zstd.ZSTD_compressStream2(context, ctypes.byref(sink), ctypes.byref(source), end)
                    if unflushed < 0:
                        raise MemoryError
                    yield bytes(space[: sink.position])
        finally:
            zstd.ZSTD_freeCCtx(context)
