"""What differs between host architectures."""

import re
from dataclasses import dataclass

LOADER_SONAME = "libarchsplit.so.1"


@dataclass(frozen=True)
class Machine:
    """A host architecture."""

    debian_name: str
    triplet: str
    # Relocation types.
    absolute: int
    global_data: int
    relative: int
    indirect: int
    # The bytes of glibc's empty `_fini`. None where archsplit only inspects.
    empty_fini: re.Pattern[bytes] | None = None
    largest_page: int = 1 << 16

    @property
    def cpu(self) -> str:
        """Its name in GNU's triplet, such as x86_64."""
        return self.triplet.partition("-")[0]

    @property
    def splittable(self) -> bool:
        return self.empty_fini is not None


MACHINES = {
    "EM_X86_64": Machine(
        "amd64",
        "x86_64-linux-gnu",
        absolute=1,
        global_data=6,
        relative=8,
        indirect=37,
        # [endbr64]; sub $8,%rsp; add $8,%rsp; ret
        empty_fini=re.compile(rb"(\xf3\x0f\x1e\xfa)?\x48\x83\xec\x08\x48\x83\xc4\x08\xc3"),
        largest_page=1 << 12,
    ),
    "EM_AARCH64": Machine(
        "arm64",
        "aarch64-linux-gnu",
        absolute=257,
        global_data=1025,
        relative=1027,
        indirect=1032,
        # [hints]; stp x29,x30,[sp,#-16]!; mov x29,sp; ldp x29,x30,[sp],#16; [hints]; ret
        empty_fini=re.compile(
            rb"(..\x03\xd5)*\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\xfd\x7b\xc1\xa8(..\x03\xd5)*\xc0\x03\x5f\xd6", re.DOTALL
        ),
    ),
    "EM_PPC64": Machine("ppc64el", "powerpc64le-linux-gnu", absolute=38, global_data=20, relative=22, indirect=248),
    "EM_RISCV": Machine("riscv64", "riscv64-linux-gnu", absolute=2, global_data=2, relative=3, indirect=58),
}
BY_DEBIAN_NAME = {machine.debian_name: machine for machine in MACHINES.values()}
