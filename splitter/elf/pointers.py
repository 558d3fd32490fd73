"""The pointers that a linked file has to itself."""

from collections.abc import Iterator, Mapping

from splitter.elf.editor import Editor
from splitter.elf.reader import RELOCATION, WORD, Elf


def pointers(elf: Elf) -> Iterator[tuple[int, int]]:
    """The place and the target of each relocation that points into the file itself."""
    machine, table = elf.machine, elf.dynamic_symbols
    if not machine:
        return
    values = [symbol.value if symbol.section else None for symbol in elf.symbols(table)] if table else []
    for place, kind, symbol, addend in elf.relocations():
        if kind == machine.relative:
            yield place, addend
        elif kind in (machine.absolute, machine.global_data) and symbol < len(values) and values[symbol] is not None:
            yield place, values[symbol] + addend
    for place in elf.packed_relocations():
        yield place, elf.at_address(place).unpack(WORD, 0, "a relocated word")[0]


def repoint(elf: Elf, editor: Editor, targets: Mapping[int, int], new_values: Mapping[int, int]) -> None:
    """Gives the pointers at some places other targets. `new_values` are those of the symbols that move, by the old.

    A pointer is a relocation's addend, a symbol's value, or just the word.
    """
    symbolic = set()
    for table in (section for section in elf.of_type("SHT_RELA") if section.loaded and targets):
        for index, (place, kind, symbol, _) in enumerate(elf.content(table).rows(RELOCATION)):
            if place not in targets:
                continue
            base = elf.symbol(elf.dynamic_symbols, symbol).value if symbol and elf.dynamic_symbols else 0
            addend = targets[place] - (new_values.get(base, base) if symbol else 0)
            editor.write(table.sh_offset + index * RELOCATION.size, RELOCATION.pack(place, kind, symbol, addend))
            symbolic.update([place] if symbol else [])
    for place in sorted(targets.keys() - symbolic):
        editor.write(elf.offset_of(place), WORD.pack(targets[place]))
