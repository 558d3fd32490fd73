"""What `detect` prints."""

from collections.abc import Iterator
from typing import Any

from splitter.base.text import human_size
from splitter.features.system.advice import integrated_lines, no_code_lines
from splitter.features.system.detection import Detection
from splitter.gpu.devices import KNOWN_GPUS, Gpu
from splitter.gpu.machine import Device
from splitter.report.table import format_table


def _command(detection: Detection) -> str | None:
    if not detection.apt_arguments:
        return None
    return f"apt install {' '.join(detection.apt_arguments)}" if _is_apt(detection) else "archsplit-select"


def _is_apt(detection: Detection) -> bool:
    return all(advice.library.is_from_apt for advice in detection.advice)


def _gpus(detection: Detection) -> list[Gpu]:
    return [device.gpu for device in detection.devices if device.gpu]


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
            "unserved": [gpu.name for gpu in _gpus(detection) if advice.library.lacks_code_for(gpu)],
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
        "selector_installed": detection.selected is not None,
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
    yield from no_code_lines([advice.library for advice in detection.advice], _gpus(detection), detection.devices)
    for advice in detection.advice:
        name = advice.library.package
        if advice.library.kept_back:
            yield (
                f"{name} {advice.library.kept_back} is kept back by its families; "
                f"`apt install {name}` takes it, unsplit"
            )
    yield from _advice_lines(detection)
    yield from integrated_lines(detection.devices, detection.selected)


def _advice_lines(detection: Detection) -> Iterator[str]:
    command = _command(detection)
    idle = [advice.library.package for advice in detection.advice if not advice.wanted]
    lacking = [family.package for advice in detection.advice for family in advice.lacking]
    if not detection.advice:
        if detection.devices:
            yield "No split library is installed."
    elif command and detection.selector_is_stale:
        yield (
            "The installed selector does not match these GPUs. Run `archsplit-select`; "
            "or run `archsplit select -o DIR`, and install its package."
        )
    elif detection.selected is not None and lacking:
        command = f"apt install {' '.join(lacking)}" if _is_apt(detection) else command
        yield from ("To get the families that the selector allows:", f"  sudo {command}")
    elif command and detection.selected is not None:
        # The selector may allow more than is needed, as it does for a family that has generic code.
        yield "The code for these GPUs is installed."
    elif command:
        saving = f", and free {human_size(detection.saved_bytes)}" if detection.saved_bytes else ""
        yield from (f"To have the code for these GPUs only{saving}:", f"  sudo {command}")
    elif len(idle) < len(detection.advice):
        yield "The installed families are the right ones."
    if idle and detection.selected is None:
        option = "" if detection.devices else " --none"
        yield (
            f"No GPU here uses the code of {', '.join(idle)}. `archsplit select{option} "
            "-o DIR` builds a package that removes it."
        )
