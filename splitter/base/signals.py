"""The steps that a signal must not cut in two. Only the command line sets handlers, and they ask here."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _State(threading.local):
    """Handlers run in the main thread, so the steps of others hold nothing up."""

    depth = 0
    postponed: BaseException | None = None


_state = _State()


def raise_when_safe(error: BaseException) -> None:
    """Raises a signal's error now, or when the step that must not be interrupted has ended."""
    if not _state.depth:
        raise error
    _state.postponed = error


@contextmanager
def uninterrupted() -> Iterator[None]:
    """What `raise_when_safe` is given within the block is raised at its end."""
    _state.depth += 1
    try:
        yield
    finally:
        _state.depth -= 1
        if not _state.depth and (error := _state.postponed):
            _state.postponed = None
            raise error
