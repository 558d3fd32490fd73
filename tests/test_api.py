"""The public Python API. What it has once offered, it offers for good, so the tables here may only grow."""

import dataclasses
import doctest
import inspect
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import splitter
from tests.support import build, stored
from tests.support.packages import make_deb, make_tree, snapshot
from tests.support.shell import LIBDIR, ROOT, archsplit, run, validated

PAGE = ROOT / "docs/api.md"
PACKAGING = (
    "format layout by config compression loader exclude version_suffix templates name package_version maintainer"
)
# The positional parameters, and the keywords besides `jobs` and `progress`.
FUNCTIONS = {
    "inspect": ("paths", "kernels html config"),
    "extract": ("paths output", "targets"),
    "split": ("inputs output", f"{PACKAGING} dry_run min_saving embedded gpus"),
    "join": ("paths output", ""),
    "verify": ("original split", "gpus config"),
    "check": ("paths", "gpus allow exact profile config baseline only_regressions write_baseline junit markdown html"),
    "prune": ("source output", "gpus config compression embedded in_place dry_run drop_unserved exclude"),
    "merge": ("builds output", PACKAGING),
}
ATTRIBUTES = {
    "InspectResult": "targets warnings",
    "ExtractResult": "files warnings",
    "SplitResult": "packages warnings",
    "JoinResult": "directories exact warnings",
    "VerifyResult": "passed findings",
    "CheckResult": "passed failing_gpus findings warnings",
    "PruneResult": "path size_before size_after size_left warnings",
    "Finding": "kind file message",
    "OutputPackage": "name version architecture role path download_size installed_size"
    " family gpus targets data_files over_limit",
}


@pytest.mark.fast
def test_the_public_names_are_these_and_all_are_documented():
    assert sorted(splitter.__all__) == sorted([*FUNCTIONS, *ATTRIBUTES, "ArchsplitError"])
    assert set(splitter.__all__) <= set(dir(splitter))
    words = {*splitter.__all__, "jobs", "progress"}
    for name, (positional, keywords) in FUNCTIONS.items():
        parameters = inspect.signature(getattr(splitter, name)).parameters.values()
        assert [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY] == positional.split()
        assert {p.name for p in parameters if p.kind is p.KEYWORD_ONLY} == {*keywords.split(), "jobs", "progress"}
        words.update(keywords.split())
    for name, attributes in ATTRIBUTES.items():
        kind = getattr(splitter, name)
        assert [field.name for field in dataclasses.fields(kind) if field.name[0] != "_"] == attributes.split()
        assert kind.__dataclass_params__.frozen
        words.update(attributes.split())
    assert [word for word in sorted(words) if f"`{word}" not in PAGE.read_text()] == []


def test_the_examples_on_the_page(tmp_path):
    library = build.hip_library("gfx900 gfx906 gfx1030")
    make_deb(make_tree(tmp_path / "tree", {f"{LIBDIR}/libsample.so.1": library})).rename("libsample1_1.0-1_amd64.deb")
    # A fence would be taken for the last line of an example's output.
    text = PAGE.read_text().replace("```", "")
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, "api", str(PAGE), 0))
    assert (failed, attempted > 15) == (0, True)


def test_results_are_what_the_commands_print_and_outlive_the_files(fat, tmp_path, capfd):
    deb = make_deb(fat)
    results = {
        ("split", deb, "--dry-run", "--no-loader"): splitter.split(deb, dry_run=True, loader=False),
        ("split", deb, "-o", "out", "--no-loader"): splitter.split(deb, "own", loader=False),
        ("inspect", deb): splitter.inspect(deb),
        ("check", deb, "--gpu", "gfx1030,sm_75"): splitter.check(deb, gpus=["gfx1030", "sm_75"]),
        ("verify", deb, "own"): splitter.verify(deb, "own"),
    }
    others = {
        "join": splitter.join("own", "joined"),
        "prune": splitter.prune(deb, "pruned.deb", gpus="gfx1030"),
        "extract": splitter.extract(deb, "code"),
    }
    assert capfd.readouterr() == ("", "")
    for command, result in results.items():
        assert result.to_json() == json.loads(archsplit(*command, "--json", status=None).stdout)
        run("rm", "-rf", "out")
        assert result.to_text() == archsplit(*command, status=None).stdout
    assert snapshot(tmp_path / "own") != {}
    for schema, result in others.items():
        assert validated(json.dumps(result.to_json()), schema) == result.to_json()

    run("rm", "-r", deb, "own")
    for result in (*results.values(), *others.values()):
        result.to_json().clear()
        assert pickle.loads(pickle.dumps(result)).to_json() == result.to_json() != {}


@pytest.mark.fast
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fat: splitter.inspect("absent"), "absent: No such file"),
        (lambda fat: splitter.inspect([]), "no input"),
        (lambda fat: splitter.inspect("a\0b"), "not a path"),
        (lambda fat: splitter.inspect(fat, jobs=0), "at least 1"),
        (lambda fat: splitter.split(fat), "needs an output"),
        (lambda fat: splitter.split(fat, "out", by="vendor"), "by must be one of family, target"),
        (lambda fat: splitter.split(fat, "out", format="apk"), "format must be one of deb, tree"),
        (lambda fat: splitter.split(fat, "out", config="absent"), "absent: No such file"),
        (lambda fat: splitter.check(fat, gpus=[]), "names no GPU"),
        (lambda fat: splitter.check(fat, gpus="radeon"), "'radeon' is not a GPU"),
        (lambda fat: splitter.check(fat, allow="anything"), "not a verdict"),
        (lambda fat: splitter.check(fat, junit=fat / "DEBIAN/control/report"), "control"),
        (lambda fat: splitter.join(fat, "out"), "no split library"),
        (lambda fat: splitter.prune(fat, "out", gpus="gfx1201"), "no code for gfx1201"),
    ],
)
def test_every_failure_is_one_kind_of_error(fat, tmp_path, call, message):
    with pytest.raises(splitter.ArchsplitError, match=message) as caught:
        call(fat)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (str(copy), copy.hint) == (str(caught.value), caught.value.hint)
    assert list(tmp_path.iterdir()) == [fat]


@pytest.mark.fast
def test_an_error_in_the_listener_stops_the_call_and_leaves_nothing(fat, tmp_path):
    def cancel(stage, done, total):
        if stage.startswith("Writing"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        splitter.split(fat, "out", format="tree", loader=False, progress=cancel)
    assert list(tmp_path.iterdir()) == [fat]


@pytest.mark.fast
def test_calls_in_several_threads(tmp_path):
    fat = make_deb(stored.package(tmp_path / "fat"))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: splitter.split(fat, name, loader=False), "abcd"))
    assert all(snapshot(tmp_path / name) == snapshot(tmp_path / "a") != {} for name in "bcd")


@pytest.mark.fast
def test_importing_it_loads_no_feature_and_no_command_line():
    script = "import sys, splitter; print(splitter.__version__, [m for m in sys.modules if m.startswith('splitter.')])"
    assert run(sys.executable, "-c", script).stdout == f"{splitter.__version__} []\n"
    assert archsplit("--version").stdout == f"archsplit {splitter.__version__}\n"
    assert (ROOT / "debian/changelog").read_text().startswith(f"archsplit ({splitter.__version__}) ")


def test_a_type_checker_knows_the_types():
    lines = [
        "import splitter",
        "passed: bool = splitter.check('a', gpus=['b']).passed",
        "splitter.check(1)",
        "splitter.chek",
    ]
    Path("user.py").write_text("\n".join(lines))
    report = run(
        sys.executable, "-m", "mypy", "--follow-imports=silent", "user.py", env={"MYPYPATH": ROOT}, status=1
    ).stdout
    assert [line.split(":")[1] for line in report.splitlines() if ": error: " in line] == ["3", "4"]
