"""Signing the index with gpg."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from splitter.base.errors import ArchsplitError

KEY_FILE = "archsplit.gpg"
# By OpenPGP's numbers. apt 3 checks signatures with Sequoia, whose policy these follow.
_RSA, _SHORTEST_RSA = ("1", "3"), 2048
_REFUSED_ALGORITHMS = {"17": "DSA", "20": "ElGamal"}
_REFUSED_DIGESTS = {"1": "MD5", "2": "SHA-1", "3": "RIPEMD-160", "11": "SHA-224"}


@dataclass(frozen=True)
class SigningKey:
    fingerprint: str

    def exported(self) -> bytes:
        """The public key, as its users get it."""
        return _gpg(self.fingerprint, "--export-options", "export-minimal", "--export", self.fingerprint).stdout

    def is_published(self, directory: Path) -> bool:
        return (directory / KEY_FILE).is_file() and (directory / KEY_FILE).read_bytes() == self.exported()

    def sign(self, release: bytes) -> dict[str, bytes]:
        """The public key and the signatures, by file name. InRelease, which apt reads first, comes last."""
        own = ("--local-user", f"{self.fingerprint}!", "--digest-algo", "SHA512")
        return {
            KEY_FILE: self.exported(),
            "Release.gpg": _gpg(self.fingerprint, *own, "--armor", "--detach-sign", text=release).stdout,
            "InRelease": _gpg(self.fingerprint, *own, "--clearsign", text=release).stdout,
        }


def find_key(name: str) -> SigningKey:
    """The key of that name. A trial signature refuses one that cannot sign, before the long work."""
    if not shutil.which("gpg"):
        raise ArchsplitError("--sign-key needs gpg, which was not found", "install gnupg")
    status = _gpg(name, f"--local-user={name}", "--status-fd", "2", "--detach-sign").stderr
    signed = re.search(rb"SIG_CREATED .* ([0-9A-F]{40,})\n", status)
    if not signed:
        raise ArchsplitError(f"gpg made no signature with the key {name}")
    key = SigningKey(signed[1].decode())
    for weakness in _weaknesses(key):
        hint = "make another: gpg --quick-generate-key ADDRESS ed25519 sign never"
        raise ArchsplitError(f"apt 3 would refuse the key {name}, because {weakness}", hint)
    return key


def _weaknesses(key: SigningKey) -> Iterator[str]:
    """Of the key that signs, and of its primary key if it is a subkey. Other subkeys do not count."""
    listing = _gpg(key.fingerprint, "--with-colons", "--with-sig-list", "--show-keys", text=key.exported()).stdout
    # The digests of the self-signatures of the user IDs, of which one good one is enough, and of the subkey.
    digests: dict[str, list[str]] = {"pub": [], "sub": []}
    part = ""
    for row in (line.split(":") for line in listing.decode(errors="replace").splitlines()):
        if row[0] in digests:
            part = row[0] if row[0] == "pub" or key.fingerprint.endswith(row[4]) else ""
            if part and (row[3] in _REFUSED_ALGORITHMS or row[16] == "secp256k1"):
                yield f"it is a {_REFUSED_ALGORITHMS.get(row[3], row[16])} key"
            if part and row[3] in _RSA and int(row[2]) < _SHORTEST_RSA:
                yield f"it is an RSA key of only {row[2]} bits"
        elif row[0] == "sig" and part:
            digests[part].append(row[15])
    for own in digests.values():
        if own and all(digest in _REFUSED_DIGESTS for digest in own):
            yield f"it certifies itself with {_REFUSED_DIGESTS[own[0]]}"


def _gpg(key: str, *arguments: str, text: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    result = subprocess.run(["gpg", "--batch", "--no-armor", *arguments], input=text, capture_output=True, check=False)
    if result.returncode:
        causes = re.findall(r"(?m)^gpg: (.*)", result.stderr.decode(errors="replace"))
        raise ArchsplitError(
            f"gpg cannot sign with the key {key}: {causes[-1] if causes else 'it gave no reason'}",
            "give a fingerprint or an address that `gpg --list-secret-keys` shows",
        )
    return result
