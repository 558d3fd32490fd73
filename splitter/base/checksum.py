"""The checksum in packs, records and manifests. It finds damage; signatures are apt's business."""

from collections.abc import Iterable, Iterator

import xxhash

ALGORITHM = "xxh3-128"
ALGORITHM_NUMBER = 1


class Checksum:
    def __init__(self) -> None:
        self._state = xxhash.xxh3_128()

    def watch(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """Passes the chunks on, so that one pass both copies and checks them."""
        for chunk in chunks:
            self._state.update(chunk)
            yield chunk

    @property
    def hex(self) -> str:
        return self._state.hexdigest()


def checksum_of(chunks: Iterable[bytes]) -> str:
    checksum = Checksum()
    for _ in checksum.watch(chunks):
        pass
    return checksum.hex
