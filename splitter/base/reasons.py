"""Why GPU code or data stays where it is. report/reasons.py has the sentence for each."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto


class Reason(Enum):
    # What the file is to its package.
    EXCLUDED = auto()
    PINNED = auto()
    NO_EVIDENCE = auto()
    SHARED = auto()
    UNKNOWN_TARGET = auto()
    LINKED_FROM_ELSEWHERE = auto()
    SEVERAL_FAMILIES = auto()
    NAMED_LIKE_LIBRARY = auto()

    # What pruning leaves on purpose.
    UNSERVED = auto()
    WITNESS = auto()
    NEEDS_EMBEDDED = auto()
    IMMOVABLE = auto()
    STORED_TOGETHER = auto()

    # What kind of file it is.
    NOT_READ = auto()
    PACKED = auto()
    KPACK = auto()
    LINKED_OUTSIDE = auto()
    STATIC_ARCHIVE = auto()
    DEBUG_FILE = auto()
    OBJECT_FILE = auto()
    OTHER_MACHINE = auto()
    STATICALLY_LINKED = auto()
    OTHER_LIBC = auto()
    NO_WAY_TO_LOADER = auto()
    PRIVILEGED = auto()
    APPENDED_DATA = auto()

    # How its code is reached.
    NO_GPU_SECTION = auto()
    NO_WRAPPERS = auto()
    STRAY_WRAPPER = auto()
    UNWRAPPED_END = auto()
    REACHED_BY_ADDRESS = auto()
    NOT_ASKED_FOR = auto()
    NEEDED_BY_MOST = auto()
    STRAY_RELOCATION = auto()
    POINTER_INTO_CONTAINER = auto()
    NO_HOOK = auto()

    # What its GPU section holds.
    EMPTY_CONTAINERS = auto()
    UNKNOWN_BYTES = auto()
    OTHER_DATA = auto()
    UNPRUNABLE_FORMAT = auto()
    CANNOT_RECOMPRESS = auto()

    # What the rewrite has no room for.
    SECTION_TOO_SMALL = auto()
    REST_TOO_LARGE = auto()
    SPECIAL_SEGMENT = auto()
    FIXED_SECTION = auto()
    FIXED_TABLE = auto()
    NO_ROOM_FOR_HEADER = auto()
    NO_ROOM_FOR_DEPENDENCY = auto()


class UnsplittableError(Exception):
    """A sound file cannot be changed safely, so it stays whole. `details` fill in the reason's sentence."""

    def __init__(self, reason: Reason, **details: object) -> None:
        super().__init__(reason)
        self.reason = reason
        self.details = details


@dataclass(frozen=True)
class Leftover:
    """GPU code or data that stays where it is, and why."""

    path: str
    size: int
    reason: Reason
    details: Mapping[str, object]
