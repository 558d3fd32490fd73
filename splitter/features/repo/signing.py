"""Signing the index with gpg."""

import re
import shutil
import subprocess
from dataclasses import dataclass

from splitter.base.errors import ArchsplitError

KEY_FILE = "archsplit.gpg"


@dataclass(frozen=True)
class SigningKey:
    fingerprint: str

    def sign(self, release: bytes) -> dict[str, bytes]:
        """The public key and the signatures, by file name. InRelease, which apt reads first, comes last."""
        own = ("--local-user", f"{self.fingerprint}!", "--digest-algo", "SHA512")
        return {
            KEY_FILE: _gpg(self.fingerprint, "--export-options", "export-minimal", "--export", self.fingerprint).stdout,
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
    return SigningKey(signed[1].decode())


def _gpg(key: str, *arguments: str, text: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    result = subprocess.run(["gpg", "--batch", "--no-armor", *arguments], input=text, capture_output=True, check=False)
    if result.returncode:
        causes = re.findall(r"(?m)^gpg: (.*)", result.stderr.decode(errors="replace"))
        raise ArchsplitError(
            f"gpg cannot sign with the key {key}: {causes[-1] if causes else 'it gave no reason'}",
            "give a fingerprint or an address that `gpg --list-secret-keys` shows",
        )
    return result
