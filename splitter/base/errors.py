"""The errors that users see. Library code raises them; only the command line prints them."""


class ArchsplitError(Exception):
    """A failure that ends a command with exit status 2."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.hint = hint


class BadInputError(ArchsplitError):
    """An input is damaged, or is not what the command needs."""

    def __init__(self, name: str, cause: str, hint: str | None = None) -> None:
        super().__init__(f"{name}: {cause}", hint)
        self.name = name
        self.cause = cause


class UnsplittableError(Exception):
    """A sound file cannot be split safely, so it stays whole. The message is the reason."""
