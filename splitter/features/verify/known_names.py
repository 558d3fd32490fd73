"""The names that known libraries open for one GPU: config/data_rules.toml, stated a second time for `verify`."""

import re

_GPU = r"(gfx[0-9]{1,2}(?:-[0-9])?-generic|gfx(?:[1-5][0-9]|[6-9])[0-9x][0-9a-fx])(?:[-:](?:xnack|sramecc)[+-])*"
_VERSION = r"[0-9][0-9.]*"
_TENSILE = rf"(?:(?:rocblas|hipblaslt|hipsparselt)/(?:{_VERSION}/)?|rocblas/lib/)library"
_LIBRARIES = r"lib(?:64|/[^/]*-linux-gnu)?"
_DAT = r"dat(?:\.zlib)?"
_FILES = [
    rf"{_TENSILE}/TensileLibrary_(?:[^/]*_)?{_GPU}\.(?:{_DAT}|yaml|co|hsaco)",
    rf"{_TENSILE}/TensileLiteLibrary_lazy_{_GPU}_Mapping\.{_DAT}",
    rf"{_TENSILE}/Kernels\.so-000-{_GPU}\.hsaco",
    rf"{_TENSILE}/extop_{_GPU}\.co",
    rf"{_TENSILE}/{_GPU}/(?:Tensile(?:Lite)?Library|Kernels\.so-000-|extop_|hipblaslt(?:ExtOpLibrary|Transform))"
    rf"[^/]*\.(?:{_DAT}|yaml|co|hsaco)",
    rf"{_TENSILE}/{_GPU}/TensileManifest\.txt",
    rf"miopen/db/{_GPU}(?:_nosramecc)?_?[0-9a-f]{{0,3}}\.(?:kdb|(?:db|HIP\.fdb|OpenCL\.fdb)(?:\.txt)?)",
    rf"miopen/db/{_GPU}(?:_[^/]*)?\.k?tn\.model",
    rf"{_LIBRARIES}/libMIOpenCK[^/]*_{_GPU}\.so(?:\.{_VERSION})?",
    rf"(?:{_LIBRARIES}|rocfft(?:/{_VERSION})?)/rocfft_kernel_cache_{_GPU}\.db",
    rf"rccl/tuner/rccl_tuner_{_GPU}\.csv",
    rf"aotriton\.images/amd-{_GPU}/(?:.*\.aks2|flash/[^/]*\.zip)",
]
_DIRECTORIES = [rf"{_TENSILE}/{_GPU}", rf"aotriton\.images/amd-{_GPU}"]
_SHARED = re.compile(r"(?:^|/)(?:share/doc/|library/hipblasltTransform\.hsaco\Z)")


def gpu_that_opens(path: str, is_directory: bool = False) -> str | None:
    """What the path calls the GPU, if a known library opens it for that one alone."""
    found = (re.search(rf"(?:^|/){each}\Z", path, re.IGNORECASE) for each in (_DIRECTORIES if is_directory else _FILES))
    return next((each[1].lower() for each in found if each), None)


def is_shared(path: str) -> bool:
    """Whether it is every GPU's, whatever it holds."""
    return bool(_SHARED.search(path))
