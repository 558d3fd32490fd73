"""Owners, set-ID bits, capabilities and control files are kept, or their loss is an error."""

import os
import shutil

import pytest

from tests.support import build, stored
from tests.support.packages import deb_named, make_tree, snapshot
from tests.support.shell import ARCHSPLIT, archsplit, run

WITHOUT_POWERS = ["setpriv", "--bounding-set", "-all", "--inh-caps", "-all"]
COMMANDS = {
    "prune": ["prune", "--gpu", "gfx900"],
    "split": ["split", "--format", "tree", "--no-loader"],
    "deb": ["split", "--format", "deb", "--no-loader"],
}


def as_root(script, *arguments, **options):
    """Under fakeroot, unless the tests run as root. Only one call sees the owners that it sets."""
    wrapper = [] if os.geteuid() == 0 else ["fakeroot"]
    prelude = f'archsplit() {{ {" ".join(ARCHSPLIT)} "$@"; }}; PATH=$PATH:/usr/sbin'
    return run(*wrapper, "sh", "-ec", f"{prelude}\n{script}", "sh", *arguments, **options)


@pytest.fixture
def tree(tmp_path):
    programs = {f"usr/bin/{name}": b"#!/bin/true\n" for name in ("tool", "ping")}
    return stored.package(tmp_path / "tree", programs)


def test_a_users_tree_stays_that_users(tree):
    script = """
        chown -R 1000:1001 tree; chmod 4755 tree/usr/bin/tool; chmod 755 tree/usr/bin/ping
        setcap cap_net_raw=ep tree/usr/bin/ping
        archsplit prune tree --gpu gfx900 -o pruned >&2
        archsplit split tree --format tree --no-loader -o out >&2
        archsplit verify tree out >&2
        archsplit join out -o joined >&2
        for root in pruned out/libmade1 joined; do
            (cd $root; stat -c '%a %u:%g' usr/bin/tool "$1"; getcap usr/bin/ping)
        done
    """
    kept = "4755 1000:1001\n644 1000:1001\nusr/bin/ping cap_net_raw=ep\n"
    assert as_root(script, stored.LIBRARY).stdout == 3 * kept


def test_another_users_set_id_file_is_not_roots_in_a_package(tree, tmp_path):
    as_root("chown -R 1000:1000 tree; chmod 4755 tree/usr/bin/tool; archsplit split tree --format deb --no-loader -o o")
    listing = run("dpkg-deb", "-c", deb_named(tmp_path / "o", "libmade1")).stdout.splitlines()
    owners = {line.split()[-1]: line.split()[:2] for line in listing}
    assert owners["./usr/bin/tool"] == ["-rwsr-xr-x", "1000/1000"]
    assert owners["./usr/bin/ping"] == ["-rw-r--r--", "root/root"]


def test_a_lone_program_keeps_its_privileges(tmp_path):
    objects = [build.hip_object(name, "gfx900 gfx1030") for name in ("scale", "offset")]
    shutil.copy(
        build.link(*objects, "-xc", build.PROGRAMS / "answer.c", "-xnone", *build.with_mock_runtime(), shared=False),
        "app",
    )
    script = """
        chown 1000:1001 app; chmod 2755 app; setcap cap_net_raw=ep app
        archsplit prune app --gpu gfx900 -o pruned >&2
        archsplit split app --name app --format tree --no-loader -o out >&2
        for file in pruned out/app/usr/bin/app; do stat -c '%a %u:%g' $file; getcap $file | cut -d' ' -f2; done
    """
    assert as_root(script).stdout == 2 * "2755 1000:1001\ncap_net_raw=ep\n"


def test_a_deb_cannot_hold_capabilities(tree, tmp_path):
    script = "chmod 755 tree/usr/bin/ping; setcap cap_net_raw=ep tree/usr/bin/ping; archsplit $@ tree -o out"
    assert "cannot hold the capabilities of usr/bin/ping" in as_root(script, *COMMANDS["deb"], status=2).stderr
    assert not (tmp_path / "out").exists()


def test_an_owner_that_cannot_be_set_is_an_error(tree, tmp_path):
    as_root("chown 0:42 tree/usr/bin/tool; chmod 2755 tree/usr/bin/tool; dpkg-deb -b tree owned.deb")
    user = WITHOUT_POWERS if os.geteuid() == 0 else []
    said = run(*user, *ARCHSPLIT, *COMMANDS["split"], "owned.deb", "-o", "out", status=2).stderr
    assert "cannot keep the owner of usr/bin/tool" in said
    assert not (tmp_path / "out").exists()


def test_control_files_without_a_control_file(tmp_path):
    script = b"#!/bin/sh\necho hello\n"
    tree = make_tree(tmp_path / "tree", {stored.LIBRARY: stored.library(), "DEBIAN/postinst": script}, name=None)
    (tree / "DEBIAN/postinst").chmod(0o755)
    for name, command in COMMANDS.items():
        archsplit(*command, tree, "-o", name)
    assert (tmp_path / "prune/DEBIAN/postinst").read_bytes() == script
    assert run("dpkg-deb", "-I", deb_named(tmp_path / "deb", "libmade1"), "postinst").stdout == script.decode()
    archsplit("join", "split", "-o", "back")
    assert snapshot(tmp_path / "back") == snapshot(tree)
    archsplit("verify", tree, "split")
    (tmp_path / "split/libmade1/DEBIAN/postinst").unlink()
    assert "its control file postinst" in archsplit("verify", tree, "split", status=1).stdout
