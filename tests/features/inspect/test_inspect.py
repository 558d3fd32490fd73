"""`inspect` and `extract`, judged by the vendors' tools."""

import struct
from collections import Counter

import pytest

from tests.support import build, formats, mirror
from tests.support.hosts import library_around
from tests.support.judges import by_bundler, by_cuobjdump, by_roc_obj_ls, counts, extracted, inspected
from tests.support.loading import families_of, install, split_trees
from tests.support.packages import make_deb, make_tree
from tests.support.shell import LIBDIR, archsplit, archsplit_json, run

CUOBJDUMP = build.CUDA / "bin/cuobjdump"


def row_of(*arguments):
    (row,) = archsplit_json("inspect", *arguments)["files"]
    return row


@pytest.mark.parametrize("suite", ["sample", "bookworm", "trixie"])
def test_hip_agrees_with_roc_obj_ls(suite):
    library = build.two() if suite == "sample" else mirror.unpacked(suite, "librocrand1") / LIBDIR / "librocrand.so.1.1"
    expected = by_roc_obj_ls(library)
    assert extracted(library) == expected
    assert inspected(library) == counts(expected)


@pytest.mark.parametrize(("llvm", "flags"), [(19, []), (19, ["--offload-compress"]), (22, ["--offload-compress"])])
def test_bundles_agree_with_the_bundler(tmp_path, llvm, flags):
    source = build.hip_object("scale", "gfx90a:xnack+ gfx90a:xnack- gfx11-generic", *flags, llvm=llvm)
    (tmp_path / "k.hsaco").write_bytes(formats.section_bytes(source, ".hip_fatbin"))
    expected = by_bundler("k.hsaco")
    assert extracted("k.hsaco") == extracted(source) == expected
    assert inspected("k.hsaco") == inspected(source) == counts(expected) != {}


def test_two_compressed_containers():
    row = row_of(build.two("--offload-compress"))
    assert (row["containers"], inspected(build.two("--offload-compress"))) == (2, {"gfx900": 2, "gfx1030": 1})
    assert all(target["bytes"] < target["unpacked_bytes"] for target in row["targets"])


@pytest.mark.parametrize("codec", ["zlib", "zstd"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_compressed_version_reads_alike(tmp_path, version, codec):
    plain = formats.section_bytes(build.hip_object("scale", "gfx900 gfx1030"), ".hip_fatbin")
    (tmp_path / "plain").write_bytes(plain)
    (tmp_path / "k.hsaco").write_bytes(formats.make_ccob(plain, version, codec))
    assert extracted("k.hsaco") == by_bundler("k.hsaco") == by_bundler("plain")


def test_id_spellings(tmp_path):
    ids = {
        "hipv4-amdgcn-amd-amdhsa--gfx10-3-generic": "gfx10-3-generic",
        "hip-spirv64-amd-amdhsa--amdgcnspirv": "amdgcnspirv",
        "hip-spirv64-amd-amdhsa-unknown-amdgcnspirv": "amdgcnspirv",
        "hipv4-amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-": "gfx90a:sramecc+:xnack-",
        "hip-amdgcn-amd-amdhsa-gfx803": "gfx803",
        "hipv4-amdgcn-amd-amdhsa--gfx1250-strict": "gfx1250-strict",
        "hipv4-amdgcn-amd-amdhsa--gfx1251-later": "gfx1251-later",
    }
    fat = library_around(tmp_path, [formats.make_bundle({name: name.encode() * 99 for name in ids})])
    assert inspected(fat) == Counter(ids.values())
    assert "unknown target" in archsplit("inspect", fat).stdout
    assert "gfx1251-later; it is kept in gfx12" in archsplit("split", fat, "--dry-run").stderr
    trees = split_trees(fat, tmp_path / "out")
    assert families_of(trees) == {"gfx8", "gfx9", "gfx10", "gfx12", "spirv"}
    assert set(extracted(trees)) == set(extracted(fat))


def test_suffixes_give_seven_names():
    codes = "sm_80 sm_90 sm_90a sm_100 sm_100a sm_100f sm_120f"
    # nvcc refuses sm_100 beside sm_100f in one file.
    library = build.cuda_library(codes.replace("sm_100 ", ""), "sm_100")
    assert archsplit("inspect", library, "--targets").stdout.split() == codes.split()


@pytest.mark.parametrize("mode", ["none", "speed", "size"])
def test_cuda_agrees_with_cuobjdump(mode):
    codes = "sm_80 sm_90a compute_90 compute_100f"
    library = build.cuda_library(codes, None, "-Xfatbin=-compress-all", f"--compress-mode={mode}")
    assert extracted(library) == by_cuobjdump(CUOBJDUMP, library) == extracted(build.cuda_library(codes))
    assert inspected(library) == dict.fromkeys(codes.split(), 2)
    assert row_of(library)["targets"][0]["compression"] == {"none": [], "speed": ["lz4"], "size": ["zstd"]}[mode]


@pytest.mark.parametrize("package", ["libcublas12", "libmagma-sparse2"])
def test_real_cuda_libraries_agree_with_cuobjdump(package):
    library = max(mirror.unpacked("trixie", package).rglob("*.so.*"), key=lambda path: path.lstat().st_size)
    expected = by_cuobjdump(build.cuda12_tool("cuobjdump"), library)
    assert extracted(library) == expected
    assert inspected(library) == counts(expected)


def test_the_oldest_reader_is_named(tmp_path):
    def needs(path):
        return [(r["platform"], r["version"], r["driver"], r["jit_only"]) for r in row_of(path)["requires"]]

    assert needs(build.two()) == [("ROCm", "4.1", None, False)]
    assert needs(build.two("--offload-compress", llvm=22)) == [("ROCm", "7.0", None, False)]
    assert needs(build.cuda_library("sm_80")) == [("CUDA", "13.0", 580, False)]
    assert needs(mirror.unpacked("trixie", "libcublas12")) == [
        ("CUDA", "12.0", 525, False),
        ("CUDA", "12.3", 545, True),
    ]
    (tmp_path / "k.fatbin").write_bytes(formats.make_fatbin([(2, 80, 0x8000, bytes(8))]))
    assert "driver 550 (CUDA 12.4) or later, for zstd" in archsplit("inspect", "k.fatbin").stdout


@pytest.mark.parametrize(
    ("option", "arch", "target"),
    [("-cubin", "sm_86", "sm_86"), ("-cubin", "sm_90a", "sm_90a"), ("-ptx", "sm_100f", "compute_100f")],
)
def test_loose_cuda_files(option, arch, target):
    row = row_of(build.nvcc("any", option, f"-arch={arch}", build.SAMPLES / "cuda/scale.cu"), "--kernels")
    assert [(t["id"], t["kernels"]) for t in row["targets"]] == [(target, ["scale"])]


@pytest.mark.parametrize("target", ["gfx803", "gfx90a:sramecc-:xnack+", "gfx1201", "gfx10-3-generic"])
def test_loose_amd_code_objects(target):
    row = row_of(build.hip_object("scale", target, "--cuda-device-only", "--no-gpu-bundle-output"), "--kernels")
    version = "6" if "generic" in target else "4"
    assert [(t["id"], t["versions"], t["kernels"]) for t in row["targets"]] == [(target, [version], ["scale"])]


def test_kernel_names():
    for library in (build.two("--offload-compress"), build.cuda_library("sm_80 compute_80", "sm_80")):
        assert [t["kernels"] for t in row_of(library, "--kernels")["targets"]] == [["offset", "scale"], ["scale"]]


def test_spirv_kernel_names(tmp_path):
    module = struct.pack("<5I3I8s", 0x07230203, 0x10000, 0, 9, 0, 5 << 16 | 15, 6, 1, b"scale")
    (tmp_path / "k.co").write_bytes(formats.make_bundle({"hip-spirv64-amd-amdhsa--amdgcnspirv": module}))
    assert [(t["kinds"], t["kernels"]) for t in row_of("k.co", "--kernels")["targets"]] == [(["spv"], ["scale"])]


def test_static_archives_and_relocatable_code(tmp_path):
    long_name = tmp_path / "a-name-that-needs-the-table-of-long-names.o"
    long_name.write_bytes(build.cuda_object("offset", "sm_80 lto_80", "-rdc=true").read_bytes())
    run("ar", "rcs", "libboth.a", build.hip_object("scale", "gfx900 gfx1030"), long_name)
    assert inspected("libboth.a") == {"gfx900": 1, "gfx1030": 1, "sm_80": 1, "lto_80": 1}
    assert counts(extracted("libboth.a", "--target", "lto_80,GFX900")) == {"lto_80": 1, "gfx900": 1}
    assert "static archive" in archsplit("split", "libboth.a", "-o", "out", status=2).stderr


@pytest.mark.parametrize(("llvm", "flags"), [(19, []), (19, ["--offload-new-driver"]), (22, ["--offload-new-driver"])])
def test_hip_objects_with_relocatable_code(llvm, flags):
    row = row_of(build.hip_object("scale", "gfx900 gfx1030", "-fgpu-rdc", *flags, llvm=llvm))
    assert [(t["id"], t["kinds"]) for t in row["embedded"]["targets"]] == [("gfx900", ["bc"]), ("gfx1030", ["bc"])]


def test_containers_outside_the_gpu_sections(tmp_path):
    (tmp_path / "extra").write_bytes(b"CCOB, by chance" + formats.make_fatbin([(2, 52, 0, bytes(16))]) * 3)
    own = formats.make_fatbin([(2, 80, 0, bytes(9000))])
    fat = library_around(tmp_path, [own], cuda=True, extra='.data\n.incbin "extra"')
    embedded = row_of(fat)["embedded"]
    assert (embedded["containers"], embedded["sections"], embedded["targets"][0]["objects"]) == (3, [".data"], 3)
    assert inspected(fat) == {"sm_80": 1}
    assert "3 containers in .data" in archsplit("split", fat, "--dry-run").stdout


def test_needed_libraries(tmp_path):
    run("gcc", "-shared", "-xc", "/dev/null", "-Wl,-soname,libcudnn.so.9", "-o", "libcudnn.so")
    source = (
        'const char *names[] = {"libnvrtc.so.12", "libcuda.so.1", "libcudnn.so", "libcurl.so.4", "libcudart is nice"};'
    )
    run("gcc", "-shared", "-xc", "-", "-Wl,--no-as-needed", "-L.", "-lcudnn", "-o", "user.so", input=source)
    document = archsplit_json("inspect", "user.so")
    assert document["files"] == []
    needs = {"linked": ["libcudnn.so.9"], "likely": ["libcuda.so.1", "libnvrtc.so.12"], "compiles_at_run_time": True}
    assert document["host_only"][0]["needs"] == needs


def test_packages_directories_and_split_output(two_trees, tmp_path):
    tree = make_tree(
        tmp_path / "tree", {f"{LIBDIR}/libsample.so.1": build.two(), f"{LIBDIR}/libsample.so": "libsample.so.1"}
    )
    for source in (tree, make_deb(tree)):
        assert row_of(source)["path"] == f"{LIBDIR}/libsample.so.1"
    for source in (two_trees, install(two_trees, tmp_path / "root")):
        rows = archsplit_json("inspect", source)["files"]
        assert [row["split"]["containers"] for row in rows if row["split"]] == [2]
        assert sorted((t["id"], t["objects"]) for row in rows for t in row["targets"]) == [
            ("gfx1030", 1),
            ("gfx900", 2),
        ]


def test_no_gpu_code_is_no_error():
    assert archsplit_json("inspect", build.mock_runtime())["files"] == []
    assert archsplit("inspect", build.mock_runtime(), "--targets").stdout == ""
