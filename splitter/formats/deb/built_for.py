"""The field in which Debian's ROCm packages list the GPUs that they were built for."""

from collections.abc import Sequence

from splitter.base.errors import ArchsplitError, BadInputError
from splitter.formats.deb.control import ROCM_GPUS_FIELD
from splitter.formats.deb.metadata import fields_of, with_fields
from splitter.gpu.devices import AmdGpu, Gpu, parse_gpus
from splitter.gpu.lists import GpuList, parse_list
from splitter.package import Package


def declared_gpus(package: Package) -> tuple[GpuList, str] | None:
    """The GPUs that the package lists, with the field's name. None if it lists none."""
    try:
        gpus = parse_list([package.metadata.get(ROCM_GPUS_FIELD, "")])
    except ArchsplitError as error:
        raise BadInputError(package.origin, f"{ROCM_GPUS_FIELD}: {error}", "name the GPUs with --gpu") from error
    return (gpus, ROCM_GPUS_FIELD) if gpus else None


def narrowed(package: Package, gpus: Sequence[Gpu]) -> Package:
    """A package that has no such field gains none."""
    if ROCM_GPUS_FIELD not in package.metadata:
        return package
    return _listing(package, [gpu for gpu in gpus if isinstance(gpu, AmdGpu)])


def widened(builds: Sequence[Package]) -> Package:
    """The first build, with the GPUs of them all."""
    if not any(ROCM_GPUS_FIELD in build.metadata for build in builds):
        return builds[0]
    return _listing(builds[0], parse_gpus(build.metadata.get(ROCM_GPUS_FIELD, "") for build in builds))


def _listing(package: Package, gpus: Sequence[Gpu]) -> Package:
    fields = fields_of(package)
    fields[ROCM_GPUS_FIELD] = " ".join(gpu.name for gpu in gpus)
    return with_fields(package, fields)
