"""Code objects with no container around them are found in any section, and nothing else is taken for one."""

import struct
from collections import Counter

import pytest
import zstandard

from splitter.base.span import Span
from splitter.features.verify.grounds import targets_if_only_code
from splitter.gpu.targets import parse_target
from tests.support import build
from tests.support.checking import verdicts
from tests.support.embedded import cubin
from tests.support.judges import extracted, sha256
from tests.support.shell import archsplit, archsplit_json, run

SECTIONS = ['.rodata,"a"', '.data,"aw"', '.text,"ax"', '.own,"a"', '.unloaded,""']


def holding(tmp_path, *contents, section=SECTIONS[0]):
    lines = ['.section .note.GNU-stack,""', f".section {section}"]
    for number, content in enumerate(contents):
        (tmp_path / f"{number}.bin").write_bytes(content)
        lines.append(f'.incbin "{number}.bin"')
    run("gcc", "-shared", "-xassembler", "-", "-o", "libholder.so", input="\n".join(lines) + "\n")
    return tmp_path / "libholder.so"


def ptx():
    return build.nvcc("k.ptx", "-ptx", "-arch=compute_86", build.SAMPLES / "cuda/offset.cu").read_bytes()


def code_objects():
    hsaco = build.hip_object("offset", "gfx1030", "--cuda-device-only", "--no-gpu-bundle-output").read_bytes()
    return {"sm_80": cubin(80), "compute_86": ptx(), "gfx1030": hsaco}


def without_size(data):
    return zstandard.ZstdCompressor(write_content_size=False).compress(data)


@pytest.mark.parametrize("section", SECTIONS)
@pytest.mark.parametrize("stored", [bytes, zstandard.compress, without_size])
def test_found_in_any_section(tmp_path, section, stored):
    objects = code_objects()
    library = holding(tmp_path, *(b"\1\2\3" + stored(code) + b"\0" for code in objects.values()), section=section)
    assert extracted(library) == Counter((target, sha256(code)) for target, code in objects.items())
    (row,) = archsplit_json("inspect", library)["files"]
    assert row["embedded"]["sections"] == [section.partition(",")[0]]
    assert row["layout"]["embedded"] == sum(len(stored(code)) for code in objects.values())
    expected = {"gfx1030": "native", "gfx900": "not-covered", "sm_86": "compatible", "sm_75": "not-covered"}
    assert verdicts(library, "--gpu", ",".join(expected), status=1) == expected


def test_objects_that_touch(tmp_path):
    parts = [cubin(80), cubin("90a"), ptx(), ptx().replace(b"sm_86", b"sm_89"), cubin(75)]
    targets = ["sm_80", "sm_90a", "compute_86", "compute_89", "sm_75"]
    assert extracted(holding(tmp_path, *parts)) == Counter(zip(targets, map(sha256, parts), strict=True))


def test_ptx_needs_no_zero_around_it(tmp_path):
    library = holding(tmp_path, b"see https://example.org/manual\n", ptx(), b"int main() {}\n", ptx(), b"// more")
    assert extracted(library) == {("compute_86", sha256(ptx())): 2}


@pytest.mark.parametrize("flags", [["-G"], ["-lineinfo"], ["-rdc=true"]])
def test_the_grammar_takes_all_that_nvcc_writes(tmp_path, flags):
    text = build.nvcc("k.ptx", "-ptx", "-arch=compute_86", *flags, build.SAMPLES / "cuda/scale.cu").read_bytes()
    assert extracted(holding(tmp_path, b"before", text, b"after")) == {("compute_86", sha256(text)): 1}
    assert targets_if_only_code(Span.of_bytes(text), None) == {parse_target("compute_86")}


def look_alikes():
    with open("/bin/true", "rb") as file:
        program = file.read()
    stored_frame = b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", 4 + len(cubin(80)))
    stored_frame += ((4 + len(cubin(80))) << 3 | 1).to_bytes(3, "little") + b"tar:" + cubin(80)
    return {
        "a header alone": cubin(80)[:64] + bytes(20_000),
        "a cubin without its end": cubin(80)[:-600],
        "a host program": program,
        "a compressed host program": zstandard.compress(program),
        "a compressed header": zstandard.compress(cubin(80)[:64]),
        "compressed text": zstandard.compress(b"// SPDX\n#include <cuda.h>\n" * 99),
        "code inside other compressed data": stored_frame,
        "a frame that is cut short": zstandard.compress(cubin(80))[:-20],
        "a template": b"\0.version 7.0\n.target sm_80\n.address_size 64\n%s\0.version 7.0\n.target sm_%d\n\0",
        "PTX with a placeholder": b"\0" + ptx().replace(b".entry ", b".entry {name}") + b"\0",
    }


def test_nothing_else_is_taken_for_code(tmp_path):
    for name, content in look_alikes().items():
        assert archsplit("inspect", holding(tmp_path, content)).stdout.endswith("No GPU code found.\n"), name
