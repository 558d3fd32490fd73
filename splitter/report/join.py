"""What `join` prints."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from splitter.base.text import plural
from splitter.operations.join import Joined


def join_lines(results: Sequence[Joined], output: Path) -> Iterator[str]:
    for result in results:
        for path, recompressed in sorted(result.restored.items()):
            if recompressed:
                yield f"{path}: the same code objects, but {plural(recompressed, 'bundle')} in other compressed bytes"
            else:
                yield f"{path}: joined, byte for byte"
        yield f"Wrote {plural(len(list(result.package.files())), 'file')} to {output / result.directory}"
