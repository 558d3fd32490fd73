"""The errors that users see. Library code raises them; only the command line prints them."""

from typing import Any


class ArchsplitError(Exception):
    """A failure that ends a command with exit status 2. `hint` is a way out, if one is known."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take other arguments, and a process pool must still be able to hand the error back.
        return type(self).__new__, (type(self), *self.args), vars(self)


class BadInputError(ArchsplitError):
    """An input is damaged, or is not what the command needs."""

    def __init__(self, name: str, cause: str, hint: str | None = None) -> None:
        super().__init__(f"{name}: {cause}", hint)
        self.name = name
        self.cause = cause


class UnreadError(BadInputError):
    """An input may well be sound, but is of a version or a size that archsplit does not read."""


class ChangedError(ArchsplitError):
    """An input was written to while it was being read. It is no BadInputError, which a command may report as damage."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name}: the file changed while it was being read", "try again when nothing is writing to it")


def from_os_error(error: OSError) -> ArchsplitError:
    return ArchsplitError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))


def already_split(name: str) -> BadInputError:
    return BadInputError(name, "it is already split", "`archsplit join` gives back the original")
