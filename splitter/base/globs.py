"""Patterns for paths inside a package."""

import re
from collections.abc import Mapping

_TOKENS = re.compile(r"\*\*/|\*\*|\*|\?|\{[a-z]+\}|.", re.DOTALL)
_WILDCARDS = {"**/": r"(?:[^/]+/)*", "**": r".*", "*": r"[^/]*?", "?": r"[^/]"}


def compile_glob(pattern: str, placeholders: Mapping[str, str] | None = None) -> re.Pattern[str]:
    """A regular expression for `fullmatch`, in which `*` and `?` stay within one name and `**` crosses directories.

    A pattern matches the last names of a path, or with a leading `/` the whole of it.
    """
    replacements = {**_WILDCARDS, **(placeholders or {})}
    anchored = pattern.startswith(("/", "./"))
    tokens = _TOKENS.findall(pattern.removeprefix("./").lstrip("/") + ("**" if pattern.endswith("/") else ""))
    body = "".join(replacements.get(token, re.escape(token)) for token in tokens)
    return re.compile(body if anchored else f"(?:.*/)?{body}", re.DOTALL)
