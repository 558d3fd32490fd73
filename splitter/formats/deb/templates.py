"""Filling in the files of debian-templates/."""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template

from splitter.base.errors import BadInputError
from splitter.base.resources import shipped
from splitter.base.span import Span
from splitter.base.text import printable, read_text
from splitter.formats.deb.control import RELATION_FIELDS, Fields, parse_paragraphs, relation_items


@dataclass(frozen=True)
class Templates:
    # A directory whose files take the place of the shipped ones of the same name.
    overrides: Path | None = None

    def text(self, name: str, values: Mapping[str, str]) -> str:
        """A template with its variables filled in. Each value becomes one printable line."""
        source = self._source(name)
        return _fill(read_text(source), values, source.name)

    def fields(self, name: str, values: Mapping[str, str]) -> Fields:
        """The template is parsed before it is filled, so no value can start a field of its own."""
        source = self._source(name)
        paragraphs = parse_paragraphs(read_text(source), source.name)
        if len(paragraphs) != 1:
            raise source.error(f"a control template has one paragraph, and this has {len(paragraphs)}")
        fields = Fields()
        for key, template in paragraphs[0].items():
            value = _fill(template, values, source.name)
            if key.title() in RELATION_FIELDS:
                value = ", ".join(relation_items(value))
            if value:
                fields[key] = _wrapped(value) if key.title() == "Description" else value
        return fields

    def origin_of(self, name: str) -> str:
        """The file that a template is read from."""
        return self._source(name).name

    def _source(self, name: str) -> Span:
        if self.overrides and not self.overrides.is_dir():
            raise BadInputError(str(self.overrides), "the templates must be a directory")
        if self.overrides and (self.overrides / name).is_file():
            return Span.of_file(self.overrides / name)
        return Span.of_file(shipped("debian-templates") / name)


def find_templates(directory: Path | None) -> Templates:
    """The templates in a directory, or else those of the source package that the command runs in, if it has any."""
    default = Path("debian/archsplit-templates")
    return Templates(directory or (default if default.is_dir() else None))


class _Template(Template):
    # Braces are required, and dpkg's own variables, such as ${misc:Depends}, are not touched.
    pattern = r"\$(?:(?P<escaped>\$)|\{(?P<braced>[a-z_]+)\}|(?P<named>(?!))|(?P<invalid>(?!)))"  # type: ignore[assignment]


def _fill(template: str, values: Mapping[str, str], name: str) -> str:
    try:
        return _Template(template).substitute({key: _one_line(value) for key, value in values.items()})
    except KeyError as error:
        hint = f"this template can use {', '.join(sorted(values))}"
        raise BadInputError(name, f"unknown variable ${{{error.args[0]}}}", hint) from error


def _one_line(value: str) -> str:
    """Printable, but for the bytes of an original's field that are not UTF-8, which pass through."""
    return re.sub("[^\udc80-\udcff]+", lambda run: printable(run[0]), " ".join(value.split()))


def _wrapped(description: str) -> str:
    synopsis, *lines = description.split("\n")
    wrapper = textwrap.TextWrapper(79, initial_indent=" ", subsequent_indent=" ", break_on_hyphens=False)
    return "\n".join([synopsis, *(line if len(line) < 80 else wrapper.fill(line[1:]) for line in lines)])
