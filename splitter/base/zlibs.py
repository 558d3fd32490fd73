"""zlib-ng, which is more than twice as fast as zlib. Debian has no package of it, so there zlib stands in."""

import zlib
from contextlib import suppress
from typing import Any

fast_zlib: Any = zlib
with suppress(ImportError):
    from zlib_ng import zlib_ng

    fast_zlib = zlib_ng
