"""Names for the parts of a setup."""

import hashlib


def digest(*parts: object) -> str:
    """A short name for prompts or data, which changes whenever they do."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
