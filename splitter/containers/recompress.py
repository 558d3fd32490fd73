"""Compressing a bundle again, to the compiler's very bytes where that can be done."""

import ctypes
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import zstandard

from splitter.base.limits import MIB
from splitter.base.span import WINDOW, Span
from splitter.base.stream import Stream

# LLVM compresses in one call, and zstd may cut its blocks differently when it is fed in parts.
_ONE_CALL_SIZE = 64 * MIB
_LLVM_DEFAULT_LEVEL = {"zlib": 6, "zstd": 3}
_ZSTD_LEVEL, _ZSTD_LONG_MATCHES = 100, 160


@dataclass(frozen=True)
class Recipe:
    """The settings of a compressor."""

    codec: str
    level: int
    long_matches: bool = False


# Takes the plain bytes, the recipe, and how much to feed the codec at a time.
Encoder = Callable[[Span, Recipe, int], Iterator[bytes]]


def encodings(plain: Span, recipe: Recipe) -> Iterator[Iterator[bytes]]:
    """The recipe's result from each implementation on this machine. Versions of zstd differ."""
    for encoder in _encoders(recipe.codec):
        yield encoder(plain, recipe, _ONE_CALL_SIZE)


def default_recipe(codec: str) -> Recipe:
    return Recipe(codec, _LLVM_DEFAULT_LEVEL[codec], long_matches=codec == "zstd")


def compressed(plain: Span, codec: str) -> Iterator[bytes]:
    """As the compiler would by default, with the encoder that every installation has."""
    return _encoders(codec)[-1](plain, default_recipe(codec), WINDOW)


def all_recipes(codec: str, plain_size: int) -> list[Recipe]:
    if codec == "zlib":
        return [Recipe(codec, level) for level in range(1, 10)]
    # Above level 19 the tables for a large input take most of a gigabyte.
    levels = range(1, 23 if plain_size <= 4 * MIB else 20)
    return [Recipe(codec, level, long_matches) for level in levels for long_matches in (True, False)]


def reproduces(plain: Span, recipe: Recipe, compressed: Span) -> bool:
    """Whether some encoder on this machine gives exactly those bytes."""
    for encoder in _encoders(recipe.codec):
        # The first block is enough to rule out nearly every wrong recipe.
        if plain.size > WINDOW:
            start = Stream(encoder(plain, recipe, WINDOW), plain.name).read(256)
            if start != compressed.head(256):
                continue
        expected = Stream(compressed.windows(), compressed.name)
        chunks = encoder(plain, recipe, _ONE_CALL_SIZE)
        if all(expected.read(len(chunk)) == chunk for chunk in chunks) and expected.position == compressed.size:
            return True
    return False


def fitting(plain: Span, codec: str, room: int) -> Iterator[bytes] | None:
    """Some encoding of at most `room` bytes, for when the original cannot be reproduced."""
    for level in (6, 9) if codec == "zlib" else (3, 9, 19):
        recipe = Recipe(codec, level, long_matches=codec == "zstd")
        for encoder in _encoders(codec):
            if sum(map(len, encoder(plain, recipe, _ONE_CALL_SIZE))) <= room:
                return encoder(plain, recipe, _ONE_CALL_SIZE)
    return None


@cache
def _encoders(codec: str) -> list[Encoder]:
    if codec == "zlib":
        return [_zlib]
    # Debian's compilers use the system's library, so it is the likeliest to agree with them.
    with suppress(OSError, AttributeError):
        return [_SystemZstd(), _bundled_zstd]
    return [_bundled_zstd]


def _zlib(plain: Span, recipe: Recipe, step: int) -> Iterator[bytes]:
    encoder = zlib.compressobj(recipe.level)
    yield from map(encoder.compress, plain.windows())
    yield encoder.flush()


def _bundled_zstd(plain: Span, recipe: Recipe, step: int) -> Iterator[bytes]:
    parameters = zstandard.ZstdCompressionParameters(compression_level=recipe.level, enable_ldm=recipe.long_matches)
    compressor = zstandard.ZstdCompressor(compression_params=parameters)
    if plain.size <= step:
        yield compressor.compress(plain.read())
        return
    encoder = compressor.compressobj(plain.size)
    yield from map(encoder.compress, plain.windows())
    yield encoder.flush()


class _Buffer(ctypes.Structure):
    _fields_ = (("data", ctypes.c_char_p), ("size", ctypes.c_size_t), ("position", ctypes.c_size_t))


class _SystemZstd:
    def __init__(self) -> None:
        self._zstd = zstd = ctypes.CDLL("libzstd.so.1")
        zstd.ZSTD_createCCtx.restype = ctypes.c_void_p
        zstd.ZSTD_compressStream2.restype = ctypes.c_ssize_t

    def __call__(self, plain: Span, recipe: Recipe, step: int) -> Iterator[bytes]:
        zstd = self._zstd
        context = ctypes.c_void_p(zstd.ZSTD_createCCtx())
        if not context:
            raise MemoryError
        try:
            zstd.ZSTD_CCtx_setParameter(context, _ZSTD_LEVEL, recipe.level)
            zstd.ZSTD_CCtx_setParameter(context, _ZSTD_LONG_MATCHES, int(recipe.long_matches))
            zstd.ZSTD_CCtx_setPledgedSrcSize(context, ctypes.c_ulonglong(plain.size))
            step = plain.size if plain.size <= step else WINDOW
            space = ctypes.create_string_buffer(step + step // 128 + 1024)
            fed = 0
            for window in plain.windows(step):
                fed += len(window)
                end = 2 if fed == plain.size else 0
                source, unflushed = _Buffer(window, len(window), 0), 1
                while source.position < source.size or (end and unflushed):
                    sink = _Buffer(ctypes.cast(space, ctypes.c_char_p), len(space), 0)
                    unflushed = zstd.ZSTD_compressStream2(context, ctypes.byref(sink), ctypes.byref(source), end)
                    if unflushed < 0:
                        raise MemoryError
                    yield ctypes.string_at(space, sink.position)
        finally:
            zstd.ZSTD_freeCCtx(context)
