"""Settings for the Hugging Face hub's client."""

import os

_DAY_S = 24 * 60 * 60


def prepare() -> None:
    """Call it before the client is first imported."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import constants

    # People set these to years to mean never, but httpcore2 2.19 overflows past 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY_S)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _DAY_S)
