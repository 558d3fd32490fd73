"""The sentence for each reason why GPU code stays where it is."""

from collections.abc import Mapping

from splitter.base.reasons import Reason, UnsplittableError

SENTENCES = {
    Reason.EXCLUDED: "it is excluded",
    Reason.PINNED: "it is a conffile",
    Reason.NO_EVIDENCE: "only its path{others} suggests a GPU; if no other GPU needs it, a [[data]] rule can say so",
    Reason.SHARED: "all GPUs share it, by a rule or because it was given alone",
    Reason.UNKNOWN_TARGET: "its code is for no GPU that archsplit can name",
    Reason.LINKED_FROM_ELSEWHERE: "{link} is a link to it that belongs elsewhere",
    Reason.SEVERAL_FAMILIES: "its GPUs are in more than one family",
    Reason.NAMED_LIKE_LIBRARY: "ldconfig would remove a link of this name while its family is not installed",
    Reason.UNSERVED: "it has only {targets}; --drop-unserved removes that",
    Reason.WITNESS: "it stays so that `check` still sees that a chosen GPU lacks its like",
    Reason.NEEDS_EMBEDDED: "the host reaches it by address; --embedded removes it",
    Reason.IMMOVABLE: "it lies where other code may refer to it, or among other data",
    Reason.STORED_TOGETHER: "it is stored in one piece with these GPUs' code, as by nvcc --concat",
    Reason.NOT_READ: "not read: {cause}",
    Reason.PACKED: "its GPU code is inside an archive, which must be unpacked first",
    Reason.KPACK: "it is already split, by ROCm's kpack; `archsplit prune` removes the other GPUs' archives",
    Reason.LINKED_OUTSIDE: "it is a link to GPU code outside the input",
    Reason.STATIC_ARCHIVE: "it is a static archive, which is not divided into families",
    Reason.DEBUG_FILE: "it is a debug file, which holds no GPU code",
    Reason.OBJECT_FILE: "it is an object file, and only libraries and programs can load packs",
    Reason.OTHER_MACHINE: "it is built for {machine}, and only amd64 and arm64 files can be split",
    Reason.STATICALLY_LINKED: "it is not dynamically linked",
    Reason.OTHER_LIBC: "it needs {libc}, which is not glibc, and the loader works only with glibc",
    Reason.NO_WAY_TO_LOADER: "it is among a wheel's scripts, from where no run path surely leads to the loader",
    Reason.PRIVILEGED: "it runs with more rights than its user has, so glibc would ignore a run path to the loader",
    Reason.APPENDED_DATA: "data is appended to it, which its code may look for at a fixed place",
    Reason.NO_GPU_SECTION: "its GPU code is not in .hip_fatbin or .nv_fatbin",
    Reason.NO_WRAPPERS: "it has no {wrappers} section, so nothing can be pointed at a pack",
    Reason.STRAY_WRAPPER: "a wrapper outside {wrappers} points into {section}",
    Reason.UNWRAPPED_END: "{section} does not end in containers that have wrappers",
    Reason.REACHED_BY_ADDRESS: "{containers} in {section}, which code may reach by address",
    Reason.NOT_ASKED_FOR: "{containers} in {section}, reached by address; --embedded would save up to {saving}",
    Reason.NEEDED_BY_MOST: "{containers} in {section}, which nearly every family would need",
    Reason.STRAY_RELOCATION: "the relocation at {place:#x} refers to {section} but is not a wrapper's",
    Reason.POINTER_INTO_CONTAINER: "something refers into the middle of a container in {section}",
    Reason.NO_HOOK: "it lacks the usual _init that calls {hook}, which the loader hooks (-nostartfiles or -Wl,-init?)",
    Reason.EMPTY_CONTAINERS: "its containers are empty",
    Reason.UNKNOWN_BYTES: "{section} holds {size} bytes that belong to no container",
    Reason.OTHER_DATA: "{holder} holds other data too",
    Reason.UNPRUNABLE_FORMAT: "its {format} cannot be pruned",
    Reason.CANNOT_RECOMPRESS: "a compressed bundle cannot be compressed to fit again, so join would fail",
    Reason.SECTION_TOO_SMALL: "{section} is too small to hold the descriptor and .dynstr, so nothing would be saved",
    Reason.REST_TOO_LARGE: "what is left would not fit in {section}",
    Reason.SPECIAL_SEGMENT: "{section} lies in a special segment, such as RELRO",
    Reason.FIXED_SECTION: "{section} cannot move to make room for one more program header",
    Reason.FIXED_TABLE: "the relocation at {place:#x} refers to a linker table that would move",
    Reason.NO_ROOM_FOR_HEADER: "there is no room for one more program header",
    Reason.NO_ROOM_FOR_DEPENDENCY: ".dynamic has no room for the entries that lead to the loader",
}


def sentence(reason: Reason, details: Mapping[str, object]) -> str:
    return SENTENCES[reason].format_map(details)


def why(refusal: UnsplittableError) -> str:
    return sentence(refusal.reason, refusal.details)
