"""Following constants through one function of amd64 or arm64 code, to learn what it passes to its calls."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from splitter.base.span import WINDOW
from splitter.elf.address_space import AddressSpace

_STEP, _LONGEST_INSTRUCTION = 1 << 8, 15
_NUMBER = re.compile(r"#?(-?(?:0x[0-9a-f]+|[0-9]+))")
_RIP_RELATIVE = re.compile(r"\[rip(?: ([+-]) (\w+))?\]")
_STACK_SLOT = re.compile(r"\[(?:sp|x29|rsp|rbp)\b[^\]]*\]")
_WHOLE_REGISTER = re.compile(r"^e(?=[a-z]{2}$)|^w(?=[0-9])|(?<=[0-9])d$")
# On amd64, what stands between one call that registers a kernel and the next, apart from the name's two instructions.
# Compilers shuffle them. The group is for the -1 in r8d.
_OTHER_ARGUMENTS = (
    rb"(?:\x0f\x57\xc0|\x0f\x11\x44\x24\x10|\x0f\x11\x04\x24|\x48\x83\xc4\x20|\x6a\x00|\x45\x31\xc9"  # Zeros.
    rb"|\x48[\x8b\x8d]\x35....|[\x48\x4c]\x89[\xdf\xe7\xef\xf7\xff]"  # The kernel into rsi, the container into rdi.
    rb"|(\x41\xb8\xff\xff\xff\xff))*"
)
# The name goes into rdx or rcx, and from there into the other. A library has too many such calls to decode them.
_USUAL_CALL = re.compile(
    rb"%b\x48\x8d(?:(\x15)|\x0d)(?P<name>....)%b\x48\x89(?(2)\xd1|\xca)%b\xe8....(?(1)|(?(4)|(?(5)|(?!))))"
    % ((_OTHER_ARGUMENTS,) * 3),
    re.DOTALL,
)
# A `lea` of an address that counts from the next instruction.
_ADDRESS_LOAD = re.compile(rb"[\x48\x4c]\x8d[\x05\x0d\x15\x1d\x25\x2d\x35\x3d](?=(....))", re.DOTALL)


@dataclass(frozen=True)
class _Convention:
    arguments: tuple[str, ...]
    calls: tuple[str, ...]
    # What never goes on to the next instruction.
    exits: tuple[str, ...]
    branch: re.Pattern[str]
    # What names a register first, and leaves it as it is.
    readers: re.Pattern[str]


_CONVENTIONS = {
    "EM_X86_64": _Convention(
        ("rdi", "rsi", "rdx", "rcx", "r8"),
        ("call",),
        ("ret", "jmp", "ud2"),
        re.compile(r"j\w+"),
        re.compile(r"push|cmp|test"),
    ),
    "EM_AARCH64": _Convention(
        ("x0", "x1", "x2", "x3", "x4"),
        ("bl", "blr"),
        ("ret", "retaa", "b", "br", "brk"),
        re.compile(r"b|b\.\w+|[ct]bn?z"),
        re.compile(r"st\w+|cmp|tst"),
    ),
}


@dataclass
class Trace:
    # The first five arguments of each call; None for one that is no constant.
    calls: list[tuple[int | None, ...]] = field(default_factory=list)
    # Every constant that it loads, and every address that it calls.
    constants: set[int] = field(default_factory=set)


def can_trace(space: AddressSpace) -> bool:
    return space.elf.header.e_machine in _CONVENTIONS


class Tracer:
    """Follows values through instructions in the order in which they lie, which suits code that has no loops."""

    def __init__(self, space: AddressSpace) -> None:
        import capstone  # Slow to import, and only `check` and `prune` come here.

        self._space, self._convention = space, _CONVENTIONS[space.elf.header.e_machine]
        is_x86 = space.elf.header.e_machine == "EM_X86_64"
        self._is_linked_x86 = is_x86 and space.elf.is_linked
        self._decoder = capstone.Cs(
            *((capstone.CS_ARCH_X86, capstone.CS_MODE_64) if is_x86 else (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM))
        )

    def may_load(self, start: int, most_bytes: int, addresses: Container[int]) -> bool:
        """False only if the code there certainly loads none of them. It decodes nothing."""
        if not self._is_linked_x86 or self._space.elf.header.e_type != "ET_DYN":
            return True
        code = self._space.at(start).head(most_bytes + _LONGEST_INSTRUCTION)
        return any(start + _target_of(found, 1) in addresses for found in _ADDRESS_LOAD.finditer(code))

    def trace(self, start: int, most_bytes: int | None = None) -> Trace:
        convention, trace = self._convention, Trace()
        end = self._space.function_end(start) or start
        registers: dict[str, int] = {}
        furthest = start
        for address, size, mnemonic, text in self._instructions(start, min(end, start + (most_bytes or end)), trace):
            operands, reference = text.split(", "), self._reference(address, size)
            if mnemonic in convention.calls or convention.branch.fullmatch(mnemonic):
                target = _number(operands[-1]) if reference is None else reference
                if mnemonic not in convention.calls and target is not None and start <= target < end:
                    furthest = max(furthest, target)
                else:
                    # A jump out of the function is its last call.
                    trace.calls.append(tuple(registers.pop(name, None) for name in convention.arguments))
                    trace.constants.update([] if target is None else [target])
            elif slot := _STACK_SLOT.search(text):
                _move_on_stack(mnemonic, operands, slot[0], registers)
            elif operands[0].isalnum() and not convention.readers.fullmatch(mnemonic):
                value = _result(mnemonic, operands, address + size, registers) if reference is None else reference
                if value is None:
                    registers.pop(_register(operands[0]), None)
                else:
                    registers[_register(operands[0])] = value
                    trace.constants.add(value)
            if mnemonic in convention.exits and address >= furthest:
                break
        return trace

    def _instructions(self, start: int, end: int, trace: Trace) -> Iterator[tuple[int, int, str, str]]:
        """Until the end, or until something is no instruction. The usual calls go straight into the trace."""
        position, base, code = start, start, b""
        while position < end:
            if position - base + _STEP + _LONGEST_INSTRUCTION > len(code):
                base, code = position, self._space.at(position).head(min(end - position + _LONGEST_INSTRUCTION, WINDOW))
            first = position
            while self._is_linked_x86 and (found := _USUAL_CALL.match(code, position - base)):
                name = base + _target_of(found, "name")
                trace.calls.append((None, None, name, name, 0xFFFFFFFF))
                position = base + found.end()
            window = code[position - base : position - base + _STEP + _LONGEST_INSTRUCTION]
            for instruction in self._decoder.disasm_lite(window, position) if position == first else ():
                if instruction[0] >= min(first + _STEP, end):
                    break
                position += instruction[1]
                yield instruction
                if self._is_linked_x86 and instruction[2] == "call" and _USUAL_CALL.match(code, position - base):
                    break
            if position == first:
                return

    def _reference(self, address: int, size: int) -> int | None:
        references = self._space.references
        return (
            next((references[p] for p in range(address, address + size) if p in references), None)
            if references
            else None
        )


def _target_of(found: re.Match[bytes], group: int | str) -> int:
    """Where the distance leads that ends an instruction."""
    return found.end(group) + int.from_bytes(found[group], "little", signed=True)


@lru_cache(1 << 10)
def _number(operand: str) -> int | None:
    found = _NUMBER.fullmatch(operand)
    return int(found[1], 0) if found else None


@lru_cache(1 << 10)
def _register(name: str) -> str:
    """rdx for edx, r8 for r8d, and x2 for w2."""
    return _WHOLE_REGISTER.sub(lambda found: {"e": "r", "w": "x", "d": ""}[found[0]], name)


def _move_on_stack(mnemonic: str, operands: list[str], slot: str, registers: dict[str, int]) -> None:
    """Unoptimised code keeps constants there between calls. A slot is treated as one more register."""
    if mnemonic.startswith("st") or not operands[0].isalnum():
        source = operands[0] if mnemonic.startswith("st") else operands[-1]
        written, value = slot, registers.get(_register(source), _number(source))
    else:
        written, value = _register(operands[0]), registers.get(slot)
    if value is None or mnemonic not in ("mov", "ldr", "ldur", "str", "stur"):
        registers.pop(written, None)
    else:
        registers[written] = value


def _result(mnemonic: str, operands: list[str], next_address: int, registers: dict[str, int]) -> int | None:
    """What an instruction puts into its first operand, if that is a constant."""
    number = _number(operands[-1])
    if mnemonic in ("mov", "movabs", "adr", "adrp"):
        return registers.get(_register(operands[-1])) if number is None else number
    if mnemonic == "lea" and (found := _RIP_RELATIVE.fullmatch(operands[-1])):
        return next_address + (int(found[1] + found[2], 0) if found[1] else 0)
    if mnemonic == "or" and number in (-1, 0xFFFFFFFF):
        return number
    if mnemonic == "add" and len(operands) == 3 and number is not None:
        base = registers.get(_register(operands[1]))
        return None if base is None else base + number
    return None
