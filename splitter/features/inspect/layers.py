"""How much GPU code each layer of an image has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from splitter.formats.image.unpacking import OpenImage, files_of
from splitter.package import Package
from splitter.scan.classify import classify
from splitter.scan.inventory import Inventory


@dataclass(frozen=True)
class LayerSummary:
    image: str
    digest: str
    size: int
    # Stored bytes of code objects, and those of them in files that later layers have replaced or deleted.
    code_size: int
    hidden_size: int


def layer_summaries(opened: OpenImage, files: Sequence[tuple[Package, str, Inventory]]) -> Iterator[LayerSummary]:
    """`files` has the inventories of what a container sees."""
    stack, visible, seen = opened.stack, opened.stack.visible(), Counter[int]()
    for package, path, inventory in files:
        if package is opened.package and (entry := visible.get(path)) and entry.file:
            seen[entry.file.layer] += inventory.code_size
    unseen = stack.hidden_files()
    for number, layer in enumerate(opened.image.layers):
        own = classify(files_of(stack, [entry for entry in unseen if entry.layer == number]))
        hidden = sum(file.code.code_size for file in own if file.code)
        yield LayerSummary(opened.package.origin, layer.digest, layer.span.size, seen[number] + hidden, hidden)
