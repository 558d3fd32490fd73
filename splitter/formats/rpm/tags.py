"""The numbers that rpm gives its tags and flags. Tags that archsplit only copies are not among them."""

from enum import IntEnum, IntFlag


class Tag(IntEnum):
    IMMUTABLE = 63
    I18N_TABLE = 100
    NAME = 1000
    VERSION = 1001
    RELEASE = 1002
    EPOCH = 1003
    SUMMARY = 1004
    DESCRIPTION = 1005
    BUILD_TIME = 1006
    BUILD_HOST = 1007
    SIZE = 1009
    DISTRIBUTION = 1010
    VENDOR = 1011
    LICENSE = 1014
    PACKAGER = 1015
    GROUP = 1016
    URL = 1020
    OS = 1021
    ARCH = 1022
    OLD_FILE_NAMES = 1027
    FILE_SIZES = 1028
    FILE_STATES = 1029
    FILE_MODES = 1030
    FILE_UIDS = 1031
    FILE_GIDS = 1032
    FILE_RDEVS = 1033
    FILE_MTIMES = 1034
    FILE_DIGESTS = 1035
    FILE_LINK_TOS = 1036
    FILE_FLAGS = 1037
    FILE_USER_NAME = 1039
    FILE_GROUP_NAME = 1040
    SOURCE_RPM = 1044
    FILE_VERIFY_FLAGS = 1045
    ARCHIVE_SIZE = 1046
    RPM_VERSION = 1064
    CHANGELOG_TIME = 1080
    CHANGELOG_NAME = 1081
    CHANGELOG_TEXT = 1082
    POSTIN_PROGRAM = 1086
    POSTUN_PROGRAM = 1088
    FILE_DEVICES = 1095
    FILE_INODES = 1096
    FILE_LANGS = 1097
    PREFIXES = 1098
    SOURCE_PACKAGE = 1106
    DIR_INDEXES = 1116
    BASE_NAMES = 1117
    DIR_NAMES = 1118
    DIST_URL = 1123
    PAYLOAD_FORMAT = 1124
    PAYLOAD_COMPRESSOR = 1125
    PAYLOAD_FLAGS = 1126
    PLATFORM = 1132
    FILE_COLORS = 1140
    FILE_CLASS = 1141
    CLASS_DICT = 1142
    FILE_DEPENDS_X = 1143
    FILE_DEPENDS_N = 1144
    DEPENDS_DICT = 1145
    FILE_CONTEXTS = 1147
    DIST_TAG = 1155
    LONG_FILE_SIZES = 5008
    LONG_SIZE = 5009
    FILE_CAPS = 5010
    FILE_DIGEST_ALGO = 5011
    BUG_URL = 5012
    VCS = 5034
    ENCODING = 5062
    FILE_SIGNATURES = 5090
    FILE_SIGNATURE_LENGTH = 5091
    PAYLOAD_SHA256 = 5092
    PAYLOAD_SHA256_ALGO = 5093
    MODULARITY_LABEL = 5096
    PAYLOAD_SHA256_ALT = 5097
    PAYLOAD_SIZE = 5112
    PAYLOAD_SIZE_ALT = 5113
    RPM_FORMAT = 5114
    FILE_MIME_INDEX = 5115
    MIME_DICT = 5116
    SOURCE_NEVR = 5120
    PAYLOAD_SHA512 = 5121
    PAYLOAD_SHA512_ALT = 5122
    PAYLOAD_SHA3_256 = 5123
    PAYLOAD_SHA3_256_ALT = 5124


class SignatureTag(IntEnum):
    REGION = 62
    DSA = 267
    RSA = 268
    SHA1 = 269
    LONG_SIZE = 270
    LONG_ARCHIVE_SIZE = 271
    SHA256 = 273
    FILE_SIGNATURES = 274
    VERITY_SIGNATURES = 276
    OPENPGP = 278
    SHA3_256 = 279
    RESERVED = 999
    SIZE = 1000
    PGP = 1002
    MD5 = 1004
    GPG = 1005
    PAYLOAD_SIZE = 1007
    RESERVED_SPACE = 1008


class FileFlag(IntFlag):
    GHOST = 1 << 6
    LICENSE = 1 << 7


class Sense(IntFlag):
    """What a dependency says of its version, and when it is needed."""

    LESS = 1 << 1
    GREATER = 1 << 2
    EQUAL = 1 << 3
    INTERPRETER = 1 << 8
    POSTIN = 1 << 10
    POSTUN = 1 << 12
    RPMLIB = 1 << 24


# Each has a value for every file, or is a table that those values point into.
FILE_TAGS = frozenset(tag for tag in Tag if tag.name.startswith(("FILE_", "DIR_")) or tag.name.endswith("_DICT")) | {
    Tag.OLD_FILE_NAMES,
    Tag.LONG_FILE_SIZES,
    Tag.BASE_NAMES,
}
# They follow from the files, so each writer makes them anew.
DERIVED_TAGS = (
    FILE_TAGS | {Tag.SIZE, Tag.LONG_SIZE, Tag.ARCHIVE_SIZE} | {t for t in Tag if t.name.startswith("PAYLOAD_")}
)
# By OpenPGP's numbers.
DIGEST_ALGORITHMS = {1: "md5", 2: "sha1", 8: "sha256", 9: "sha384", 10: "sha512", 11: "sha224", 12: "sha3_256"}
SHA256 = 8
