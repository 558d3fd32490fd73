"""The signals that stop a command, and the steps that they must not cut in two."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that arrives within the block takes effect at its end."""
    # Python runs handlers in the main thread only. It cannot put back one that was set from C.
    is_main = threading.current_thread() is threading.main_thread()
    stops = [stop for stop in STOP_SIGNALS if is_main and signal.getsignal(stop) is not None]
    arrived: list[int] = []
    handlers = {}
    try:
        for stop in stops:
            handlers[stop] = signal.signal(stop, lambda number, frame: arrived.append(number))
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        for number in arrived:
            signal.raise_signal(number)
