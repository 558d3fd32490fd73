"""The tags by which a selector, which knows no library, says whether a family is wanted."""

from collections.abc import Sequence

from splitter.gpu import tables
from splitter.gpu.devices import AmdGpu, Gpu, in_order
from splitter.gpu.families import PTX_FAMILY, SPIRV_FAMILY, Family, major_tag
from splitter.gpu.targets import AmdTarget

# These families also serve the GPUs that no table knows yet, for which their names stand as tags.
OPEN_ENDED = (PTX_FAMILY, SPIRV_FAMILY)


def is_amd_major(family: Family) -> bool:
    """Such a family has the same name in every library, so a selector can go by that."""
    return all(isinstance(gpu, AmdGpu) and major_tag(gpu) == family.name for gpu in family.gpus)


def has_generic_code(family: Family) -> bool:
    """GPUs that no table knows may run it."""
    return any(isinstance(target, AmdTarget) and target.generic for target in family.targets)


def users_of(family: Family) -> list[Gpu]:
    """An AMD family's GPUs, and the cards that Debian's HIP 5.7 lets run their code."""
    own = {gpu.tag for gpu in family.gpus}
    others = {gpu for code, gpu in tables.DEBIAN_FALLBACKS if code in own} - tables.AMD_INTEGRATED
    return in_order([*family.gpus, *map(AmdGpu, others)])


def skip_choices(family: Family) -> list[tuple[str, ...]]:
    """The family is wanted if a selector keeps all the tags of any one choice."""
    if not is_amd_major(family):
        open_ended = [name for name in OPEN_ENDED if name in (family.name, *family.aliases)]
        return [(tag,) for tag in (*(gpu.tag for gpu in family.gpus), *open_ended)]
    choices: list[tuple[str, ...]] = [(family.name, gpu.tag) for gpu in users_of(family)]
    if choices and has_generic_code(family):
        choices.append((family.name, SPIRV_FAMILY))
    return choices or [(family.name,)]


def other_names(families: Sequence[Family]) -> list[str]:
    """Those that the families had if an earlier version was grouped in another way."""
    gpus = [gpu for family in families for gpu in family.gpus]
    names = [*(major_tag(gpu) for gpu in gpus if isinstance(gpu, AmdGpu)), *(gpu.tag for gpu in gpus)]
    own = {family.name for family in families}
    return [name for name in dict.fromkeys(names) if name not in own]
