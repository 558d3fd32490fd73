"""`make test-gpu`: PyTorch must give the same bits from its fat, pruned and split libraries, with --embedded."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import splitter
from tests.support.shell import CACHE, LIBDIR, made_once, run

TORCH = "torch==2.14.1"
WORKLOAD = Path(__file__).with_name("workload.py")


def fat_stack():
    return made_once(CACHE / "torch", lambda into: run(sys.executable, "-m", "pip", "install", "--target", into, TORCH))


def with_stack(site, *arguments):
    """-S keeps any other copy of the libraries out of sight."""
    env = {"PYTHONPATH": site, "LD_LIBRARY_PATH": site / LIBDIR, "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}
    return run(sys.executable, "-S", *arguments, env=env | {"PYTHONDONTWRITEBYTECODE": "1"}).stdout


def own_gpu(fat):
    program = "import torch; print('sm_%d%d' % torch.cuda.get_device_capability() if torch.cuda.is_available() else '')"
    return with_stack(fat, "-c", program).strip() or sys.exit("PyTorch finds no NVIDIA GPU; --rehearse needs none")


def split_stack(fat, gpu, directory):
    packages = splitter.split(fat, directory / "packages", format="tree", name="stack", embedded=True).packages
    (directory / "split").mkdir()
    for package in packages:
        if not package.family or gpu in package.gpus:
            run("cp", "-alf", f"{package.path}/.", directory / "split")
    return directory / "split"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", metavar="GPU", help="make the stacks for this GPU, and compute on the CPU")
    parser.add_argument("--site", type=Path, help=f"a directory with {TORCH} in it, in place of a download")
    options = parser.parse_args()
    fat = (options.site or fat_stack()).absolute()
    gpu, device = (options.rehearse, "cpu") if options.rehearse else (own_gpu(fat), "cuda")
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        expected = json.loads(with_stack(fat, WORKLOAD, device))
        pruned = splitter.prune(fat, Path(name, "pruned"), gpus=gpu, embedded=True).path
        failures = 0
        for kind, site in (("pruned", pruned), ("split", split_stack(fat, gpu, Path(name)))):
            found = json.loads(with_stack(site, WORKLOAD, device))
            differing = [operation for operation in expected if found[operation] != expected[operation]]
            print(
                f"{kind} for {gpu}, on {device}: {len(expected) - len(differing)} of {len(expected)} results the same"
            )
            print("".join(f"  {operation} differs\n" for operation in differing), end="")
            failures += len(differing)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
