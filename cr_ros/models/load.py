"""Finds a model by name or folder, and picks the device, the precision and the code path."""

import gc
import hashlib
import os
from pathlib import Path

from cr_ros.errors import UserError
from cr_ros.models.vlm import Vlm

_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.safetensors"]


def _snapshot(name: str, offline: bool) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    folder = snapshot_download(
        repository, revision=revision or None, allow_patterns=_FILES, local_files_only=offline
    )
    if not any(Path(folder).glob("*.safetensors")):
        raise FileNotFoundError("it has no safetensors weights")
    return Path(folder)


def cached(name: str) -> Path | None:
    try:
        return Path(name) if Path(name).is_dir() else _snapshot(name, offline=True)
    except (OSError, ValueError):
        return None


def locate(name: str) -> Path:
    """A model's folder. The hub is asked only if the cache doesn't have it."""
    try:
        return cached(name) or _snapshot(name, offline=False)
    except Exception as error:
        raise UserError(
            f"unknown model '{name}': not a folder, and the Hugging Face hub did not give it "
            f"({_first_line(error)})"
        ) from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _revision(folder: Path) -> str:
    """A digest of the weights and settings, which is the same wherever they came from."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _FILES for path in folder.glob(pattern)):
        blob = path.resolve()
        # The hub's cache names large files by their SHA-256.
        if blob.parent.name == "blobs" and len(blob.name) == 64:
            digest.update(bytes.fromhex(blob.name))
        else:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def load_vlm(name: str, device: str = "auto", precision: str = "auto", tuned: bool = True) -> Vlm:
    folder = locate(name)
    import torch
    import transformers

    from cr_ros.models import smolvlm
    from cr_ros.models.plain import PlainVlm

    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda" and not torch.cuda.is_available():
        raise UserError("device 'cuda' was asked for, but torch finds no GPU")
    if precision == "auto":
        native = (
            torch.cuda.is_bf16_supported(including_emulation=False)
            if device == "cuda"
            else torch.cpu._is_avx512_bf16_supported()
        )
        precision = "bfloat16" if native else "float32"
    like = torch.empty(0, dtype=getattr(torch, precision), device=device)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        # One tile per image: SmolVLM's default of 13 takes 13 times as long.
        processor = transformers.AutoProcessor.from_pretrained(folder, do_image_splitting=False)
        tuned = tuned and smolvlm.supports(
            transformers.AutoConfig.from_pretrained(folder), processor
        )
        model = transformers.AutoModelForImageTextToText.from_pretrained(
            folder, dtype="auto" if tuned else like.dtype
        )
    except (OSError, ValueError, ImportError) as error:
        cause = _first_line(error)
        raise UserError(f"'{name}' does not load as a vision-language model: {cause}") from error
    identity = name.partition("@")[0], _revision(folder)
    if not tuned:
        return PlainVlm(model.to(device), processor, *identity)
    vlm = smolvlm.SmolVlm(model, processor, *identity, like)
    del model
    gc.collect()  # The model has reference cycles, and holds the checkpoint in memory.
    return vlm
