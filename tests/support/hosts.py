"""Host libraries around containers that no compiler here would make."""

from tests.support import build
from tests.support.shell import run


def library_around(directory, containers, *flags, cuda=False, unwrapped=(), extra="", name="libmade.so.1"):
    """`unwrapped` are the indexes of containers that get no wrapper. `extra` is more assembly."""
    code, wrappers, magic = (
        (".nv_fatbin", ".nvFatBinSegment", 0x466243B1) if cuda else (".hip_fatbin", ".hipFatBinSegment", 0x48495046)
    )
    lines = ['.section .note.GNU-stack,""', extra]
    for index, container in enumerate(containers):
        (directory / f"{index}.bin").write_bytes(container)
        lines += [f'.section {code},"a"', f".balign {8 if cuda else 4096}", f'container{index}: .incbin "{index}.bin"']
        if index not in unwrapped:
            lines += [
                f'.section {wrappers},"aw"',
                ".balign 8",
                f"wrapper{index}: .long {magic}, 1",
                f".quad container{index}, 0",
            ]
            lines += [".text", f"register{index}: lea wrapper{index}(%rip), %rdi", "jmp __hipRegisterFatBinary@PLT"]
            lines += ['.section .init_array,"aw"', f".quad register{index}"]
    (directory / "made.s").write_text("\n".join(lines) + "\n")
    run(
        "gcc", "-shared", f"-Wl,-soname,{name}", "made.s", "-o", name, *build.with_mock_runtime(), *flags, cwd=directory
    )
    return directory / name
