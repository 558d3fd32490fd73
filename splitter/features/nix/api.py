"""What the command line calls for the setup hook. None of it is public."""

from splitter.base.session import open_session
from splitter.features.nix import run
from splitter.features.nix.derivation import Derivation

__all__ = ["Derivation", "split_outputs"]


def split_outputs(derivation: Derivation) -> list[str]:
    """Splits a derivation's outputs, and returns the warnings."""
    with open_session() as session:
        run.split_outputs(derivation, session)
        return session.warnings
