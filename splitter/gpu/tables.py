"""The contents of amd.toml, nvidia.toml and products.toml."""

from splitter.base.resources import shipped_table

_AMD = shipped_table("gpu/amd.toml")
_PRODUCTS = shipped_table("gpu/products.toml")
_NVIDIA = shipped_table("gpu/nvidia.toml")

AMD_FEATURES: dict[str, tuple[str, ...]] = {
    name: tuple(row.get("features", ())) for name, row in _AMD["processors"].items()
}
AMD_VARIANTS: list[str] = list(_AMD["variants"])
AMD_MACHINES: dict[int, str] = {
    row["machine"]: name for name, row in (_AMD["processors"] | _AMD["generic"] | _AMD["variants"]).items()
}
GENERIC_MEMBERS: dict[str, list[str]] = {name: row["members"] for name, row in _AMD["generic"].items()}
UNCERTAIN_MEMBERS: set[str] = {gpu for row in _AMD["generic"].values() for gpu in row.get("uncertain", ())}
# Pairs of the processor that code was built for and another GPU that loads it.
DEBIAN_FALLBACKS: set[tuple[str, str]] = {
    (code, gpu) for row in _AMD["debian-fallback"] for code in row["code"] for gpu in row["gpus"] if gpu != code
}
OVERRIDES: dict[str, str] = {gpu: row["poses-as"] for row in _AMD["override"] for gpu in row["gpus"]}
UNVERIFIED_OVERRIDES: set[str] = {gpu for row in _AMD["override"] if row.get("unverified") for gpu in row["gpus"]}
AMD_INTEGRATED: set[str] = set(_AMD["integrated"])
AMD_DATA_CENTRE: set[str] = set(_AMD["data-centre"])
AMD_WITHDRAWN: set[str] = set(_AMD["withdrawn"])
# By the name of a chip, in lower case: its GPU.
CHIPS: dict[str, str] = {
    chip: gpu for table in (_AMD, _NVIDIA) for gpu, chips in table["chips"].items() for chip in chips
}
AMD_GROUPS: dict[str, list[str]] = _AMD["groups"]

CAPABILITIES: list[int] = _NVIDIA["capabilities"]
INTEGRATED: set[int] = set(_NVIDIA["integrated"])
RENAMED: list[set[int]] = [set(pair) for pair in _NVIDIA["renamed"]]
PCI_IDS: list[list[int]] = _NVIDIA["pci-ids"]
NVIDIA_NAMES: dict[str, str] = _NVIDIA["names"]
TEGRA: dict[str, int] = _NVIDIA["tegra"]

_BEFORE, _AFTER = ("|".join(_PRODUCTS[side]) for side in ("before", "after"))
# By GPU: a pattern for the names of its products, with the words around them.
PRODUCT_PATTERNS: dict[str, str] = {
    gpu: rf"\b(({_BEFORE}) )*({'|'.join(names)})( ({_AFTER}))*\b".replace(" ", "[ _-]?")
    for gpu, names in _PRODUCTS["gpus"].items()
}
