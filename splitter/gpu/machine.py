"""This machine's GPUs, from sysfs and procfs. No vendor library is loaded."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from splitter.gpu import tables
from splitter.gpu.devices import AmdGpu, Gpu, NvidiaGpu
from splitter.gpu.targets import Vendor


class DeviceSource(StrEnum):
    """Where a device was found. The values are part of the JSON."""

    KFD = "kfd"
    NVIDIA_SMI = "nvidia-smi"
    PCI_ID = "pci-id"
    DEVICE_TREE = "device-tree"
    WSL = "wsl"


_PCI_VENDORS = {0x1002: Vendor.AMD, 0x10DE: Vendor.NVIDIA}
# Display controllers, and the processing accelerators that data-centre cards declare themselves as.
_PCI_CLASSES = (0x03, 0x12)
# That of nvidia-smi where it may use no GPU.
_NO_DEVICES_STATUS = 6
_WSL_DEVICE = ["0x1414", "0x008e"]


@dataclass(frozen=True)
class Device:
    vendor: Vendor
    # None if it could not be identified.
    gpu: Gpu | None
    description: str
    evidence: DeviceSource
    # The real GPU, where HSA_OVERRIDE_GFX_VERSION makes it pose as `gpu`.
    hardware: Gpu | None = None
    # Its name in the kernel's topology of AMD GPUs.
    node: str | None = None


def find_devices(root: Path | None = None) -> list[Device]:
    """The GPUs that this process may use, or those in a recorded `sys` and `proc` below `root`.

    In a container or a Slurm job the PCI bus also shows those that were not granted. The variables outrank `root`.
    """
    top = root or Path("/")
    sysfs = Path(os.environ.get("ARCHSPLIT_SYSFS") or top / "sys")
    procfs = Path(os.environ.get("ARCHSPLIT_PROCFS") or top / "proc")
    in_topology, from_smi = dict(_kfd_devices(sysfs)), None if root else _nvidia_smi_devices()
    devices = _granted(in_topology.values(), "ROCR_VISIBLE_DEVICES") + _granted(from_smi or (), "CUDA_VISIBLE_DEVICES")
    # The functions of one card differ only in the last part of their address.
    slots = {address.rpartition(".")[0] for address in in_topology}
    # The kernel refuses to read the node of a GPU that was not granted, so its card cannot be told from others.
    is_denied = any(file.exists() and not _text(file) for file in _kfd_properties(sysfs))
    for address, (vendor, device_id) in _pci_devices(sysfs):
        driver = procfs / "driver/nvidia/gpus" / address
        is_settled = is_denied if vendor is Vendor.AMD else from_smi is not None or _is_withheld(driver, top)
        if not is_settled and address.rpartition(".")[0] not in slots:
            devices.append(_by_pci_id(vendor, device_id, driver))
        slots.add(address.rpartition(".")[0])
    if from_smi is None:
        devices += _tegra_devices(sysfs, procfs)
    return devices or _wsl_devices(sysfs, procfs)


def _granted(devices: Iterable[Device], variable: str) -> list[Device]:
    """Slurm may confine a job by the variable alone. Elsewhere it only says what one user wants for now."""
    listed = os.environ.get(variable, "") if os.environ.get("SLURM_JOB_ID") else ""
    numbers = listed.split(",") if re.fullmatch(r"[0-9]+(,[0-9]+)*", listed) else None
    return [device for number, device in enumerate(devices) if numbers is None or str(number) in numbers]


def _is_withheld(driver_directory: Path, top: Path) -> bool:
    """Whether an NVIDIA card has no device file. Outside a container there may be none until a program asks."""
    minor = re.search(r"(?m)^Device Minor:\s*([0-9]+)", _text(driver_directory / "information"))
    would_show = any((top / name).exists() for name in ("dev/nvidiactl", ".dockerenv", "run/.containerenv"))
    return bool(minor and would_show and not (top / f"dev/nvidia{minor[1]}").exists())


def _text(path: Path) -> str:
    with suppress(OSError), path.open(errors="replace") as file:
        return file.read(1 << 16)
    return ""


def _children(directory: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(directory.iterdir(), key=lambda path: (len(path.name), path.name))
    return []


def _pci_devices(sysfs: Path) -> Iterator[tuple[str, tuple[Vendor, int]]]:
    for device in _children(sysfs / "bus/pci/devices"):
        with suppress(ValueError):
            vendor, device_id, device_class = (int(_text(device / name), 16) for name in ("vendor", "device", "class"))
            if vendor in _PCI_VENDORS and device_class >> 16 in _PCI_CLASSES:
                yield device.name, (_PCI_VENDORS[vendor], device_id)


def _kfd_properties(sysfs: Path) -> list[Path]:
    return [node / "properties" for node in _children(sysfs / "class/kfd/kfd/topology/nodes")]


def _kfd_devices(sysfs: Path) -> Iterator[tuple[str, Device]]:
    seen: set[str] = set()
    for file in _kfd_properties(sysfs):
        node = file.parent
        values = {name: int(value) for name, value in re.findall(r"(?m)^\s*(\w+)[ \t]+([0-9]{1,20})\s*$", _text(file))}
        version, location = values.get("gfx_target_version", 0), values.get("location_id", 0)
        # An integrated GPU can share its node with the CPU, so CPU cores do not rule one out.
        if not version and not values.get("simd_count"):
            continue
        address = f"{values.get('domain', 0):04x}:{location >> 8:02x}:{location >> 3 & 31:02x}.{location & 7}"
        hardware = _amd_gpu(version // 10000, version // 100 % 100, version % 100) if version else None
        posing = _override(node.name)
        description = f"node {node.name}" + (
            f", PCI ID 1002:{values['device_id']:04x}" if values.get("device_id") else ""
        )
        device = Device(
            Vendor.AMD,
            posing or hardware,
            description,
            DeviceSource.KFD,
            hardware if posing not in (None, hardware) else None,
            node.name,
        )
        yield address if address not in seen else f"{address}-{node.name}", device
        seen.add(address)


def _amd_gpu(major: int, minor: int, stepping: int) -> AmdGpu | None:
    return AmdGpu(f"gfx{major}{minor:x}{stepping:x}") if 6 <= major < 60 and minor < 10 and stepping < 16 else None


def _override(node: str) -> AmdGpu | None:
    text = os.environ.get(f"HSA_OVERRIDE_GFX_VERSION_{node}", os.environ.get("HSA_OVERRIDE_GFX_VERSION", ""))
    found = re.fullmatch(r"([0-9]{1,3})\.([0-9]{1,3})\.([0-9]{1,3})", text.strip())
    return _amd_gpu(*map(int, found.groups())) if found else None


def _nvidia_smi_devices() -> list[Device] | None:
    """None if it gives no answer: without a loaded driver, and before version 510, which lacks compute_cap."""
    command = ["nvidia-smi", "--query-gpu=pci.bus_id,compute_cap,name", "--format=csv,noheader"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=30, check=False)
    except (OSError, subprocess.SubprocessError):
        return None
    if done.returncode:
        return [] if done.returncode == _NO_DEVICES_STATUS else None
    rows = re.findall(r"(?m)^[^,\n]+,\s*([0-9]{1,2})\.([0-9]),\s*(.*?)\s*$", done.stdout)
    return [Device(Vendor.NVIDIA, NvidiaGpu(int(a + b)), name, DeviceSource.NVIDIA_SMI) for a, b, name in rows] or None


def _by_pci_id(vendor: Vendor, device_id: int, driver_directory: Path) -> Device:
    if vendor is Vendor.AMD:
        return Device(
            Vendor.AMD,
            None,
            f"PCI ID 1002:{device_id:04x}, which the amdgpu driver does not offer for compute",
            DeviceSource.PCI_ID,
        )
    gpu = next(
        (NvidiaGpu(capability) for first, last, capability in tables.PCI_IDS if first <= device_id <= last), None
    )
    model = re.search(r"(?m)^Model:\s*(\S.*?)\s*$", _text(driver_directory / "information"))
    return Device(Vendor.NVIDIA, gpu, model[1] if model else f"PCI ID 10de:{device_id:04x}", DeviceSource.PCI_ID)


def _tegra_devices(sysfs: Path, procfs: Path) -> list[Device]:
    compatible = _text(procfs / "device-tree/compatible") or _text(sysfs / "firmware/devicetree/base/compatible")
    chips = re.findall(r"nvidia,(tegra[0-9]+)", compatible)[:1]
    return [
        Device(Vendor.NVIDIA, NvidiaGpu(tables.TEGRA[c]) if c in tables.TEGRA else None, c, DeviceSource.DEVICE_TREE)
        for c in chips
    ]


def _wsl_devices(sysfs: Path, procfs: Path) -> list[Device]:
    """WSL shows one paravirtual device in place of every GPU, and has no topology. So either vendor's may be there."""
    kernel = _text(procfs / "sys/kernel/osrelease") + _text(procfs / "version")
    ids = ((_text(each / "vendor") + _text(each / "device")).split() for each in _children(sysfs / "bus/pci/devices"))
    if "microsoft" not in kernel.lower() and _WSL_DEVICE not in ids:
        return []
    tools = {Vendor.AMD: "rocminfo", Vendor.NVIDIA: "nvidia-smi"}
    return [
        Device(vendor, None, f"WSL hides any such GPU; {tools[vendor]} names it", DeviceSource.WSL) for vendor in tools
    ]
