"""The parts of `check`'s JSON that tests look at."""

from tests.support.shell import archsplit_json


def cells(*arguments, status=1):
    """For each GPU, its cell in each row."""
    found = {}
    for row in archsplit_json("check", *arguments, status=status)["files"]:
        for cell in row["gpus"]:
            found.setdefault(cell["gpu"], []).append(cell)
    return found


def verdicts(*arguments, status=1):
    return {gpu: " ".join(cell["verdict"] for cell in row) for gpu, row in cells(*arguments, status=status).items()}


def findings(*arguments, status=1):
    return "\n".join(
        f"{f['file']}: {f['message']}" for f in archsplit_json("check", *arguments, status=status)["findings"]
    )
