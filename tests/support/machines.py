"""Layouts of sysfs and procfs, written after the kernel's formats and cut down to what is read."""

from tests.support.packages import make_tree

CPU = {"sys/class/kfd/kfd/topology/nodes/0/properties": b"cpu_cores_count 16\nsimd_count 0\ngfx_target_version 0\n"}


def pci(bus, vendor, device, kind=0x030000, function=0):
    values = {"vendor": vendor, "device": device, "class": kind}
    return {
        f"sys/bus/pci/devices/0000:{bus:02x}:00.{function}/{name}": b"0x%04x\n" % value
        for name, value in values.items()
    }


def amd(node, bus, device, version, cores=0):
    text = (
        f"cpu_cores_count {cores}\nsimd_count 120\ngfx_target_version {version}\nvendor_id 4098\ndevice_id {device}\n"
    )
    text += f"location_id {bus << 8}\ndomain 0\ndrm_render_minor {127 + node}\n"
    audio = pci(bus, 0x1002, 0xAB28, 0x040300, 1)
    return {f"sys/class/kfd/kfd/topology/nodes/{node}/properties": text.encode(), **pci(bus, 0x1002, device), **audio}


RTX_4090 = pci(1, 0x10DE, 0x2684) | {
    "proc/driver/nvidia/gpus/0000:01:00.0/information": b"Model: \t\t NVIDIA GeForce RTX 4090\nIRQ: 9\n"
}


def nvidia(bus, device, minor):
    information = f"proc/driver/nvidia/gpus/0000:{bus:02x}:00.0/information"
    return pci(bus, 0x10DE, device) | {information: b"Device Minor: \t %d\n" % minor}


# A directory stands in for a file that the kernel refuses to read.
DENIED_NODE = {"sys/class/kfd/kfd/topology/nodes/2/properties/x": b""} | pci(4, 0x1002, 0x73BF)
LAYOUTS = {
    "a container with one AMD GPU of two": (CPU | amd(1, 3, 0x74A1, 90402) | DENIED_NODE, ["gfx942"]),
    "a container with one NVIDIA GPU of two": (
        nvidia(1, 0x2684, 0) | nvidia(2, 0x2330, 1) | {"dev/nvidiactl": b"", "dev/nvidia1": b""},
        ["sm_90"],
    ),
    "a container with no GPU": (CPU | DENIED_NODE | nvidia(1, 0x2684, 0) | {".dockerenv": b""}, []),
    "NVIDIA before its device files are made": (nvidia(1, 0x2684, 0), ["sm_89"]),
    "none": (CPU | pci(0, 0x8086, 0x46A6), []),
    "one": (CPU | amd(1, 3, 0x73BF, 100300), ["gfx1030"]),
    "integrated and discrete": (CPU | amd(1, 3, 0x744C, 110000) | amd(2, 0x12, 0x164E, 100306), ["gfx1100", "gfx1036"]),
    "integrated in the CPU's node": (amd(0, 5, 0x1638, 90012, cores=8), ["gfx90c"]),
    "AMD and NVIDIA": (CPU | amd(1, 3, 0x740F, 90010) | RTX_4090, ["gfx90a", "sm_89"]),
    "unknown to the tables": (CPU | amd(1, 3, 0x9999, 140100), ["gfx1410"]),
    "B300 without nvidia-smi": (pci(1, 0x10DE, 0x3182, 0x030200), ["sm_103"]),
    "WSL": (pci(0, 0x1414, 0x008E, 0x030200), [None, None]),
    "WSL by its kernel": ({"proc/version": b"Linux version 6.6.87.2-microsoft-standard-WSL2\n"}, [None, None]),
    "unknown PCI ID": (pci(1, 0x10DE, 0x7777, 0x030200), [None]),
    "no compute driver": (pci(3, 0x1002, 0x73BF), [None]),
    "Jetson": (
        {"proc/device-tree/compatible": b"nvidia,p3737-0000+p3701-0000\0nvidia,p3701-0000\0nvidia,tegra234\0"},
        ["sm_87"],
    ),
}


def layout(root, name):
    return make_tree(root, LAYOUTS[name][0], name=None)
