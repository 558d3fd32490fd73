"""What `detect` tells a user about GPUs that may get no code."""

from collections.abc import Iterator, Sequence

from splitter.features.system.installed import InstalledLibrary
from splitter.features.system.selection import is_integrated
from splitter.gpu.devices import Gpu
from splitter.gpu.machine import Device
from splitter.gpu.verdicts import workarounds


def spare_devices(devices: Sequence[Device]) -> list[Device]:
    """The integrated GPUs of a machine that also has a card, but for those that an override shows to be in use."""
    has_card = any(device.gpu and not is_integrated(device.hardware or device.gpu) for device in devices)
    return [d for d in devices if has_card and d.gpu and is_integrated(d.gpu) and not d.hardware]


def no_code_lines(
    libraries: Sequence[InstalledLibrary], gpus: Sequence[Gpu], devices: Sequence[Device]
) -> Iterator[str]:
    """A line for each GPU that a library lacks. `devices` are the machine's, which need not be those GPUs."""
    for library in libraries:
        for gpu in filter(library.lacks_code_for, dict.fromkeys(gpus)):
            settings = [text for other, text in _settings_for(gpu, gpus, devices) if other in library.served]
            yield "; ".join([f"{library.package} has no code for {gpu.name}", *settings])


def _settings_for(gpu: Gpu, gpus: Sequence[Gpu], devices: Sequence[Device]) -> list[tuple[Gpu, str]]:
    """A global override would make another kind of GPU run code that is not its own."""
    if len(set(gpus)) == 1 and all(device.gpu == gpu and not device.hardware for device in devices):
        return list(workarounds(gpu))
    spare = spare_devices(devices)
    nodes = [device.node for device in devices if device.gpu == gpu and device.node and device not in spare]
    return [setting for node in nodes for setting in workarounds(gpu, node)]


def integrated_lines(devices: Sequence[Device], selected: Sequence[str] | None) -> Iterator[str]:
    """Advice on an integrated GPU beside a card. `selected` are the labels of the selector, if there is one."""
    spare = spare_devices(devices)
    if not spare or (selected is not None and not selected):
        return
    names = list(dict.fromkeys(device.gpu.tag for device in spare if device.gpu))
    cards = dict.fromkeys(device.gpu.name for device in devices if device.gpu and device not in spare)
    yield f"{' '.join(names)} is an integrated GPU, and this machine also has a card."
    if selected is None or set(names) & set(selected):
        yield f"  To leave out its code:  archsplit select {' '.join(cards)} -o DIR"
    # ROCm numbers the GPUs in the order of their nodes.
    in_topology = [device for device in devices if device.node]
    if visible := [str(number) for number, device in enumerate(in_topology) if device not in spare]:
        yield f"  To hide it from HIP:    export ROCR_VISIBLE_DEVICES={','.join(visible)}"
        yield "  HIP can fail on every GPU if a library has no code for one that it sees."
