"""What a selector must provide and conflict with: the judge of archsplit-select."""

import itertools

from splitter.features.system.selection import AMD_MAJORS, gpu_series, select_devices
from splitter.formats.deb.relations import LATER_GPUS_TAG, SKIP_PREFIX, code_tag, range_tag, span_tag
from splitter.gpu.devices import KNOWN_GPUS, AmdGpu
from splitter.gpu.families import major_tag
from splitter.gpu.machine import Device, DeviceSource


def selection_of(gpus):
    return select_devices(Device(gpu.vendor, gpu, "", DeviceSource.KFD) for gpu in gpus)


def skipped_tags(selection):
    every = {*AMD_MAJORS, *(gpu.tag for gpu in KNOWN_GPUS), "ptx", "spirv", "other"}
    return {SKIP_PREFIX + tag for tag in every - selection.kept_tags}


def forbidden_tags(selection):
    kept = selection.kept_tags
    tags = {code_tag(name) for name in (*AMD_MAJORS, "other") if name not in kept}
    tags |= set() if any(tag.startswith("gfx") for tag in kept) else {code_tag("spirv")}
    tags |= set() if "ptx" in kept else {LATER_GPUS_TAG}
    for gpus in gpu_series():
        kinds = [range_tag, span_tag] if isinstance(gpus[0], AmdGpu) and major_tag(gpus[0]) in kept else [range_tag]
        for first, last in itertools.combinations_with_replacement(range(len(gpus)), 2):
            if selection.gpus.isdisjoint(gpus[first : last + 1]):
                tags.update(kind(gpus[first], gpus[last]) for kind in kinds)
    return tags
