"""debian/control: the stanzas of a split package, and the variables that give them their relations."""

from collections.abc import Iterator, Mapping, Sequence

from debian.substvars import Substvar, Substvars

from splitter.base.errors import BadInputError
from splitter.features.debhelper.build import Build
from splitter.features.debhelper.stanzas import CONTROL, read_stanzas, stanza
from splitter.formats.deb.control import (
    FAMILY_FIELD,
    GPUS_FIELD,
    PACKAGE_FIELD,
    RELATION_FIELDS,
    TARGETS_FIELD,
    Fields,
    is_multi_arch_same,
)
from splitter.formats.deb.relations import INHERITED_FIELDS, Relations, metapackage
from splitter.formats.deb.templates import Templates
from splitter.gpu.families import Family

# dpkg-gencontrol copies a field with this prefix into the binary package.
_BINARY = "XB-"
# The fields that are lists and no relations, and their variables.
_LISTS = {GPUS_FIELD: "Gpus", TARGETS_FIELD: "Targets"}

# For each package, the value of each of its ${archsplit:...} variables.
Variables = Mapping[str, Mapping[str, str]]


class MissingStanzaError(BadInputError):
    def __init__(self, cause: str, text: str) -> None:
        super().__init__(str(CONTROL), cause)
        self.stanza = text


class SplitStanzas:
    """Those of one common package, its metapackage and its families."""

    def __init__(self, name: str, stanzas: Mapping[str, Fields], build: Build, templates: Templates) -> None:
        self.name, self.templates = name, templates
        self._stanzas, self._build = stanzas, build
        own = [p for p, s in stanzas.items() if s.get(_BINARY + PACKAGE_FIELD) == name and p in build.trees]
        # -pN alone means N with all that belongs to it; -N can leave one family out.
        self.companions = [package for package in own if package in build.acted_on] or own
        # The package of each family that has a stanza.
        self.listed = {
            stanzas[package][_BINARY + FAMILY_FIELD]: package
            for package in self.companions
            if _BINARY + FAMILY_FIELD in stanzas[package]
        }

    @property
    def architecture(self) -> str:
        return "all" if self._stanzas[self.name].get("Architecture") == "all" else self._build.host_architecture

    @property
    def multi_arch_same(self) -> bool:
        return all(is_multi_arch_same(self._stanzas[package]) for package in self.listed.values())

    def compare(self, families: Sequence[Family]) -> Iterator[str]:
        """Holds the stanzas against the families that were built. Yields warnings, and raises what is worse."""
        name, own = self.name, self._stanzas[self.name]
        if metapackage(name) not in self.companions:
            raise MissingStanzaError(f"{metapackage(name)} has no stanza", stanza("all.stanza", own, self.templates))
        built = [family.name for family in families]
        for family, package in self.listed.items():
            if package != f"{name}-{family}":
                raise BadInputError(str(CONTROL), f"the package of the family {family} must be named {name}-{family}")
            if family not in built:
                yield f"{name} has no code for {family}, so {package} is an empty package"
        for family in built:
            if family not in self.listed:
                message = f"{name} has code for {family}, which has no stanza"
                missing = stanza("family.stanza", own, self.templates, family)
                if self._build.fail_unlisted:
                    raise MissingStanzaError(message, missing)
                yield f"{message}; it stays in {name}. To split it off, add:\n\n{missing}"

    def variables(self, relations: Relations) -> Variables:
        """The relations that `split` would write into the control files. Raises if a stanza would not take them."""
        variables = {
            self.name: _variables(relations.replaceable(self._filled("common.control", relations.common_values()))),
            relations.metapackage: _variables(self._filled("all.control", relations.metapackage_values())),
        }
        with_code = {family.name: family for family in relations.families}
        for name, package in self.listed.items():
            family = with_code.get(name, Family(name))
            values = _variables(self._filled("family.control", relations.family_values(family)))
            # An empty package must not satisfy the library's need for GPU code.
            variables[package] = values if name in with_code else dict.fromkeys(values, "")
        self._require_used(variables)
        return variables

    def empty_variables(self) -> Variables:
        """The substitution variables of a package that stays whole, and so needs none of the others."""
        empty = dict.fromkeys((*RELATION_FIELDS, *_LISTS.values()), "")
        return dict.fromkeys((self.name, *self.companions), empty)

    def _filled(self, template: str, values: dict[str, str]) -> Fields:
        return self.templates.fields(template, dict.fromkeys(INHERITED_FIELDS.values(), "") | values)

    def _require_used(self, variables: Variables) -> None:
        fields = {key: _BINARY + name for name, key in _LISTS.items()}
        if not self._build.relations_applied:
            fields |= {name: name for name in RELATION_FIELDS}
        for package, values in variables.items():
            for key, name in fields.items():
                if values[key] and f"${{archsplit:{key}}}" not in self._stanzas[package].get(name, ""):
                    raise BadInputError(str(CONTROL), f"the {name} field of {package} lacks ${{archsplit:{key}}}")


def _variables(fields: Fields) -> dict[str, str]:
    lists = {key: fields.get(name, "") for name, key in _LISTS.items()}
    return {name: fields.get(name, "") for name in RELATION_FIELDS} | lists


def packages_to_split(build: Build, templates: Templates) -> Iterator[SplitStanzas]:
    """Those that another stanza names as its common package, and that this run acts on."""
    stanzas = read_stanzas()
    field = _BINARY + PACKAGE_FIELD
    named = dict.fromkeys(each[field] for each in stanzas.values() if field in each)
    if not named:
        raise BadInputError(str(CONTROL), f"no stanza has the field {field}", "`archsplit stanzas` prints them")
    for name in named:
        if name not in stanzas:
            raise BadInputError(str(CONTROL), f"{field} names {name}, which has no stanza")
        if name in build.acted_on and name in build.trees:
            yield SplitStanzas(name, stanzas, build, templates)


def write_variables(variables: Variables) -> None:
    """A value that the maintainer has set already stays."""
    for package, values in variables.items():
        with Substvars.load_from_path(f"debian/{package}.substvars", missing_ok=True) as substvars:
            for key, value in values.items():
                substvars.as_substvar[f"archsplit:{key}"] = Substvar(value, assignment_operator="?=")
