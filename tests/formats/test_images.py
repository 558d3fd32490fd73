"""Images as inputs and outputs, with umoci, skopeo and a real registry as the judges."""

import base64
import hashlib
import json
import random
import socket
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

import splitter
from splitter.base.session import open_session
from splitter.formats.inputs import read_opened
from tests.support import build, code_files, images, stored
from tests.support.checking import verdicts
from tests.support.loading import hip_picks
from tests.support.shell import archsplit, archsplit_json, run

BASE = [("usr", None), ("usr/lib", None), ("lib", "->usr/lib"), ("etc/motd", b"hello")]
DATA = "usr/lib/rocblas/library/TensileLibrary_lazy_{}.dat"


def fat_image(root="fat", **options):
    gpu = [("usr/lib/libk.so", stored.library()), *((DATA.format(each), b"\x80") for each in ("gfx900", "gfx1030"))]
    return images.make(root, [BASE, gpu, [("app", b"program")]], **options)


def own_view(path):
    with open_session() as session, session.scratch_space():
        (package,) = read_opened([Path(path)], session)
        members = package.tree.members.items()
        return {path: m.content.read() if m.content else m.link or None for path, m in members if path}


def test_check_sees_what_a_container_would():
    images.make(
        "in", [[("opt/libk.so", stored.library())], [("opt/.wh.libk.so", b""), ("k.co", code_files.hsaco("gfx1100"))]]
    )
    assert verdicts("in", "--gpu", "gfx900") == {"gfx900": "not-covered"}
    first, second = archsplit_json("inspect", "in")["layers"]
    assert first["code_bytes"] == first["hidden_code_bytes"] > 0 == second["hidden_code_bytes"] < second["code_bytes"]
    assert "hidden files emptied" in archsplit("prune", "in", "--gpu", "gfx1100", "-o", "out").stdout
    assert archsplit_json("inspect", "out")["layers"][0]["code_bytes"] == 0
    assert images.view(images.unpacked("out")) == images.view(images.unpacked("in"))


@pytest.mark.parametrize("codec", ["", "+gzip", "+zstd"])
def test_only_the_layer_with_gpu_code_is_replaced(codec):
    fat_image(codec=codec)
    archsplit("prune", "fat", "--gpu", "gfx900", "-o", "out")
    assert [old == new for old, new in zip(images.digests("fat"), images.digests("out"), strict=True)] == [
        True,
        False,
        True,
    ]
    assert images.tags("out")["v1"]["layers"][1]["mediaType"].endswith(f"tar{codec}")
    assert verdicts("out", "--gpu", "gfx900,gfx1030") == {
        "gfx900": "native native",
        "gfx1030": "not-covered data-missing",
    }
    archsplit("verify", "fat", "out", "--gpu", "gfx900")
    archsplit("verify", "fat", "out", "--gpu", "gfx1030", status=1)
    archsplit("prune", "fat", "--gpu", "gfx900", "-o", "again", "--jobs", "1")
    assert images.digests("again") == images.digests("out")


@pytest.mark.parametrize("form", ["oci-archive", "docker-archive"])
def test_tars_are_read_and_written(form):
    run("skopeo", "copy", f"oci:{fat_image()}:v1", f"{form}:in.tar:example.org/app:v1")
    run("gzip", "-k", "in.tar")
    assert own_view("in.tar") == own_view("in.tar.gz") == own_view("fat")
    archsplit("prune", "in.tar", "--gpu", "gfx900", "-o", "out.tar")
    run("skopeo", "copy", f"{form}:out.tar", "oci:back:v1")
    archsplit("verify", "fat", "back", "--gpu", "gfx900")


def record_row(path, content):
    return f"{path},sha256={base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode()[:-1]},{len(content)}\n"


def test_attributes_links_and_lists_of_other_layers_are_kept():
    library, attributes = (
        stored.library(),
        {"uid": 7, "gid": 8, "mode": 0o750, "pax_headers": {"SCHILY.xattr.user.a": "b"}},
    )
    gpu = [
        ("site/libk.so", library, attributes),
        ("site/k_gfx1030.co", code_files.hsaco("gfx1030")),
        ("site/k_gfx900.co", code_files.hsaco("gfx900")),
    ]
    lists = [
        ("site/k-1.dist-info/RECORD", (record_row("libk.so", library) + "k_gfx1030.co,,\n").encode()),
        ("var/lib/dpkg/info/k.md5sums", f"{hashlib.md5(library).hexdigest()}  opt/libk.so\n".encode()),
        ("opt", "->/site"),
        ("site/again.so", "=>site/libk.so"),
    ]
    images.make("in", [[("site/k_gfx1030.co", b"an older file")], gpu, lists])
    archsplit("prune", "in", "--gpu", "gfx900", "-o", "out")
    root = images.unpacked("out")
    pruned = (root / "site/libk.so").read_bytes()
    assert len(pruned) < len(library) and (root / "site/again.so").samefile(root / "site/libk.so")
    assert not (root / "site/k_gfx1030.co").exists()
    assert (root / "site/k-1.dist-info/RECORD").read_text() == record_row("libk.so", pruned)
    assert (root / "var/lib/dpkg/info/k.md5sums").read_text()[:32] == hashlib.md5(pruned).hexdigest()
    with tarfile.open(f"out/blobs/sha256/{images.digests('out')[1][7:]}") as layer:
        assert {name: getattr(layer.getmember("site/libk.so"), name) for name in attributes} == attributes
    archsplit("verify", "in", "out", "--gpu", "gfx900")


def random_layers(chance):
    """As engines write them: each entry follows its directories, and a layer's whiteouts come first."""
    contents = [
        b"text",
        b"other",
        code_files.hsaco("gfx900"),
        code_files.hsaco("gfx1030"),
        code_files.bundle("gfx900", "gfx1030"),
    ]
    layers = [[("keep.co", code_files.hsaco("gfx900"))]]
    for _ in range(4):
        entries, files = [], []
        for _ in range(chance.randint(0, 2)):
            entries.append((f"{chance.choice('ab')}/.wh.{chance.choice(['.wh..opq', 'd', 'x', 'y'])}", b""))
        for directory in chance.sample(["a", "b", "a/d", "b/d"], 3):
            entries += [(directory[:1], None), (directory, None)]
            for path in (f"{directory}/{name}" for name in chance.sample("xyz", 2)):
                kind = chance.choice(["file", "file", "file", "symlink", "link" if files else "file"])
                entries.append(
                    (
                        path,
                        chance.choice(contents)
                        if kind == "file"
                        else "->/nowhere"
                        if kind == "symlink"
                        else f"=>{chance.choice(files)}",
                    )
                )
                files += [path] if kind == "file" else []
        layers.append(entries)
    return layers


@pytest.mark.parametrize("seed", range(12))
def test_the_tree_is_umoci_s_before_and_after_pruning(seed):
    images.make("in", random_layers(random.Random(seed)))
    before = images.view(images.unpacked("in"))
    assert own_view("in") == before
    report = splitter.prune("in", "out", gpus="gfx900").to_json()
    after = images.view(images.unpacked("out"))
    assert own_view("out") == after
    assert sorted(before.keys() - after.keys()) == report["removed_files"]
    assert sorted(path for path in after if after[path] != before[path]) == report["replaced_files"]
    assert splitter.verify("in", "out", gpus="gfx900").passed


def test_no_name_leads_out_of_the_image(tmp_path):
    (tmp_path / "k_gfx1030.co").write_bytes(code_files.hsaco("gfx1030"))
    entries = [
        ("../../up.co", code_files.hsaco("gfx900")),
        ("host", f"->{tmp_path}"),
        ("host/new", b"x"),
        ("l.co", f"->{tmp_path}/k_gfx1030.co"),
    ]
    images.make("in", [entries])
    assert list(splitter.inspect("in").targets) == ["gfx900"]
    assert not (tmp_path / "new").exists()


def test_a_layer_needs_no_end_but_must_have_its_digest():
    images.make("in", [images.layer([("libk.so", stored.library())])[: 512 + len(stored.library())]])
    archsplit("prune", "in", "--gpu", "gfx900", "-o", "out")
    archsplit("verify", "in", "out", "--gpu", "gfx900")
    fat_image(codec="")
    path = Path("fat/blobs/sha256", images.digests("fat")[2][7:])
    path.write_bytes(path.read_bytes().replace(b"program", b"pogrom!"))
    assert "does not have the digest" in archsplit("prune", "fat", "--gpu", "gfx900", "-o", "no", status=2).stderr
    assert not Path("no").exists()


def test_each_platform_is_handled_and_attestations_are_dropped():
    rows = [
        images.manifest("in", [BASE, [("libk.so", stored.library())]])
        | {"platform": {"os": "linux", "architecture": "amd64"}},
        images.manifest("in", [BASE], architecture="arm64") | {"platform": {"os": "linux", "architecture": "arm64"}},
        images.manifest("in", []) | {"platform": {"os": "unknown", "architecture": "unknown"}},
    ]
    images.named("in", images.blob("in", {"schemaVersion": 2, "manifests": rows}, "index.v1+json"))
    for command, gpu in (("prune", ["--gpu", "gfx900"]), ("split", [])):
        assert "attestations" in archsplit(command, "in", *gpu, "-o", command).stderr
        assert [row["platform"] for row in images.tags(command)["v1"]["manifests"]] == [
            row["platform"] for row in rows[:2]
        ]
        archsplit("verify", "in", command, *gpu)


def test_two_gpus_images_differ_in_their_last_layer():
    assert "v1-sm_90" in archsplit("split", fat_image(), "-o", "out").stdout
    first, second = images.digests("out", "v1-gfx900"), images.digests("out", "v1-gfx1030")
    assert first[:-1] == second[:-1] and first[-1] != second[-1] and first[0] == images.digests("fat")[0]
    assert {*first, *second} < set(images.digests("out"))
    root = images.unpacked("out", "v1-gfx900")
    assert [(root / DATA.format(gpu)).exists() for gpu in ("gfx900", "gfx1030")] == [True, False]
    archsplit("verify", "fat", "out")
    index = json.loads(Path("out/index.json").read_text())
    index["manifests"][1] |= {key: index["manifests"][-1][key] for key in ("digest", "size")}
    Path("out/index.json").write_text(json.dumps(index))
    assert "its family's" in archsplit("verify", "fat", "out", status=1).stdout


@pytest.fixture
def registry(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(tmp_path / "store")}},
        "http": {"addr": address},
    }
    Path("registry.yml").write_text(json.dumps(config))
    (tmp_path / "home/.config/containers").mkdir(parents=True)
    (tmp_path / "home/.config/containers/registries.conf").write_text(
        f'[[registry]]\nlocation = "{address}"\ninsecure = true\n'
    )
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with (
        Path("registry.log").open("w") as log,
        subprocess.Popen(["docker-registry", "serve", "registry.yml"], stdout=log, stderr=log) as server,
    ):
        while "listening on" not in Path("registry.log").read_text():
            assert server.poll() is None
            time.sleep(0.05)
        yield f"docker://{address}"
        server.terminate()


@pytest.mark.parametrize("directory", ["usr/lib/x86_64-linux-gnu", "usr/lib64"])
def test_from_a_registry_and_back_and_into_the_hip_runtime(registry, directory):
    images.make("fat", [BASE, [(f"{directory}/libsample.so.1", build.hip_library("gfx900 gfx1030"))]])
    run("skopeo", "copy", "--format=v2s2", "oci:fat:v1", f"{registry}/app:v1")
    archsplit("prune", f"{registry}/app:v1", "--gpu", "gfx1030", "-o", f"{registry}/small:v1")
    archsplit("split", f"{registry}/app:v1", "--gpu", "gfx1030", "-o", f"{registry}/split:v2")
    archsplit("verify", f"{registry}/app:v1", f"{registry}/split:v2")
    expected = hip_picks("5.7", build.hip_library("gfx900 gfx1030"), "gfx1030").picks
    for number, name in enumerate(["small:v1", "split:v2", "split:v2-gfx1030"]):
        run("skopeo", "copy", f"{registry}/{name}", f"oci:back{number}:v1")
        assert images.digests(f"back{number}")[0] == images.digests("fat")[0]
        assert (
            hip_picks("5.7", images.unpacked(f"back{number}") / directory / "libsample.so.1", "gfx1030").picks
            == expected
        )
    assert "skopeo has failed" in archsplit("inspect", f"{registry}/absent", status=2).stderr


def test_a_program_starts_in_a_split_image_under_buildah(tmp_path):
    source = "#include <dlfcn.h>\n#include <stdio.h>\n"
    source += 'int main(void) { puts(dlopen("/lib/libk.so", RTLD_LAZY) ? "open" : dlerror()); }'
    run("gcc", "-xc", "-", "-o", "program", input=source)
    system = [
        (f"lib/{name}", Path("/lib/x86_64-linux-gnu", name))
        for name in ("libc.so.6", "libstdc++.so.6", "libm.so.6", "libgcc_s.so.1")
    ]
    system += [("lib64/ld-linux-x86-64.so.2", Path("/lib64/ld-linux-x86-64.so.2")), ("program", Path("program"))]
    system.append((f"lib/{build.mock_runtime().name}", build.mock_runtime()))
    library = build.link(build.hip_object("offset", "gfx900 gfx1030"), *build.with_mock_runtime())
    images.make("fat", [[*BASE, *system], [("usr/lib/libk.so", library)]])
    storage = f"containers-storage:[vfs@{tmp_path}/store+{tmp_path}/run]localhost/app:v1"
    archsplit("split", "fat", "--gpu", "gfx900", "-o", storage)
    assert "gfx900" in archsplit("inspect", storage).stdout
    buildah = ["buildah", "--root", tmp_path / "store", "--runroot", tmp_path / "run", "--storage-driver=vfs"]
    container = run(*buildah, "from", "--pull-never", "localhost/app:v1-gfx900").stdout.strip()
    assert run(*buildah, "run", "--isolation=chroot", container, "/program").stdout.endswith("open\n")


def test_without_skopeo_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(splitter.ArchsplitError, match="needs skopeo"):
        splitter.inspect("containers-storage:app")


def test_a_split_image_is_checked_once_and_changed_no_further():
    archsplit("split", fat_image(), "-o", "out")
    assert verdicts("out", "--gpu", "gfx900", status=0) == {"gfx900": "native native"}
    for command in (["split"], ["prune", "--gpu", "gfx900"]):
        assert "image is already split" in archsplit(*command, "out", "-o", "no", status=2).stderr


def test_no_tag_is_written_twice():
    index = json.loads(Path(fat_image(), "index.json").read_text())
    index["manifests"].append(
        index["manifests"][0] | {"annotations": {"org.opencontainers.image.ref.name": "v1-gfx900"}}
    )
    Path("fat/index.json").write_text(json.dumps(index))
    assert "has the tag v1-gfx900" in archsplit("split", "fat", "-o", "out", status=2).stderr


def test_a_set_id_file_stays_whole():
    images.make("in", [[*BASE, ("su", stored.library(), {"mode": 0o4755}), ("libk.so", stored.library())]])
    assert "more rights" in archsplit("split", "in", "-o", "out").stdout
    assert (images.unpacked("out") / "su").read_bytes() == stored.library()


def test_a_data_file_may_be_a_hard_link_into_a_layer_without_gpu_code():
    gpu = [("usr/lib/libk.so", stored.library()), (DATA.format("gfx900"), "=>index")]
    images.make("in", [[*BASE, ("index", b"\x81\x01\x02")], gpu, [(".wh.index", b"")]])
    archsplit("split", "in", "-o", "out")
    assert (images.unpacked("out", "v1-gfx900") / DATA.format("gfx900")).read_bytes() == b"\x81\x01\x02"
