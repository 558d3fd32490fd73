"""What `detect` and `select` print."""

import shlex
from collections.abc import Iterator
from typing import Any

from splitter.base.text import human_size
from splitter.features.system.detection import Detection
from splitter.features.system.machine import Device
from splitter.features.system.selector import Selector
from splitter.gpu.devices import KNOWN_GPUS
from splitter.gpu.verdicts import workarounds
from splitter.report.table import format_table


def _command(detection: Detection) -> str | None:
    return f"apt install {' '.join(detection.apt_arguments)}" if detection.apt_arguments else None


def detect_json(detection: Detection) -> dict[str, Any]:
    gpus = [
        {
            "vendor": device.vendor.value,
            "gpu": device.gpu and device.gpu.name,
            "known": device.gpu in KNOWN_GPUS,
            "hardware": device.hardware and device.hardware.name,
            "description": device.description,
            "source": device.evidence.value,
        }
        for device in detection.devices
    ]
    libraries = [
        {
            "package": advice.library.package,
            "version": advice.library.version,
            "needed": [family.package for family in advice.wanted],
            "install": [family.package for family in advice.lacking],
            "remove": [family.package for family in advice.surplus],
            "unserved": [device.gpu.name for device in advice.unserved if device.gpu],
            "kept_back": advice.library.kept_back,
        }
        for advice in detection.advice
    ]
    return {
        "schema": 1,
        "gpus": gpus,
        "libraries": libraries,
        "command": _command(detection),
        "saved_bytes": detection.saved_bytes,
        "selector_installed": detection.has_selector,
    }


def _device_row(device: Device) -> list[str]:
    notes = [device.description]
    if device.hardware:
        notes.append(f"really {device.hardware.name}, changed by HSA_OVERRIDE_GFX_VERSION")
    if not device.gpu:
        notes.append(f"all {device.vendor} families are kept for it")
    elif device.gpu not in KNOWN_GPUS:
        notes.append("unknown to this archsplit")
    return [device.gpu.name if device.gpu else "unknown", device.vendor, "; ".join(notes)]


def detect_lines(detection: Detection) -> Iterator[str]:
    if detection.devices:
        yield from format_table(["GPU", "Vendor", "Device"], list(map(_device_row, detection.devices)), "lll")
        yield ""
    else:
        yield "No AMD or NVIDIA GPU found."
    for advice in detection.advice:
        name, served = advice.library.package, {gpu for family in advice.library.families for gpu in family.gpus}
        for gpu in dict.fromkeys(device.gpu for device in advice.unserved if device.gpu):
            yield "; ".join(
                [f"{name} has no code for {gpu.name}", *(hint for other, hint in workarounds(gpu) if other in served)]
            )
        if advice.library.kept_back:
            yield (
                f"{name} {advice.library.kept_back} is kept back by its families; "
                f"`apt install {name}` takes it, unsplit"
            )
    yield from _advice_lines(detection)


def _advice_lines(detection: Detection) -> Iterator[str]:
    command = _command(detection)
    idle = [advice.library.package for advice in detection.advice if not advice.wanted]
    if not detection.advice:
        if detection.devices:
            yield "No split library is installed."
    elif command and detection.has_selector:
        yield (
            "The installed selector does not match these GPUs. Run `archsplit select -o DIR`, and install its package."
        )
    elif command:
        saving = f", and free {human_size(detection.saved_bytes)}" if detection.saved_bytes else ""
        yield from (f"To have the code for these GPUs only{saving}:", f"  sudo {command}")
    elif len(idle) < len(detection.advice):
        yield "The installed families are the right ones."
    if idle and not detection.has_selector:
        option = "" if detection.devices else " --none"
        yield (
            f"No GPU here uses the code of {', '.join(idle)}. `archsplit select{option} "
            "-o DIR` builds a package that removes it."
        )


def selector_lines(selector: Selector) -> list[str]:
    # apt takes an argument for a file only if it starts like a path.
    path = str(selector.path) if selector.path.is_absolute() else f"./{selector.path}"
    return [
        f"Wrote {selector.path}. To install it:",
        f"  sudo apt install {shlex.join([path, *selector.metapackages])}",
    ]
