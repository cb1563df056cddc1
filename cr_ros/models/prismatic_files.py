"""Finds the four parts of `prism-dinosiglip+7b`, the paper's model, in a folder or on the hub."""

import json
from pathlib import Path
from typing import NamedTuple

from cr_ros.errors import UserError, first_line
from cr_ros.models import hub

NAME = "prism-dinosiglip+7b"
_CHECKPOINT = "checkpoints/latest-checkpoint.pt"
_RUNS = "TRI-ML/prismatic-vlms"
_LLAMA = "meta-llama/Llama-2-7b-hf"
_TOKENIZER = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
_VISION = {
    "dino": ("timm/vit_large_patch14_reg4_dinov2.lvd142m", "model.safetensors"),
    "siglip": ("timm/ViT-SO400M-14-SigLIP-384", "open_clip_model.safetensors"),
}
_DESIGN = {
    "vision_backbone_id": "dinosiglip-vit-so-384px",
    "image_resize_strategy": "resize-naive",
    "llm_backbone_id": "llama2-7b-pure",
    "arch_specifier": "no-align+fused-gelu-mlp",
}


class Files(NamedTuple):
    checkpoint: Path
    llm: Path  # A folder, with the configuration and the tokenizer.
    dino: Path
    siglip: Path

    def all(self) -> list[Path]:
        small = (self.llm / name for name in _TOKENIZER)
        return [self.checkpoint, self.dino, self.siglip, *filter(Path.exists, small)]


def is_prismatic(name: str) -> bool:
    if Path(name).exists():
        return _run_folder(Path(name)) is not None
    return name.startswith("prism-")


def gather(name: str) -> Files:
    """A folder may hold `llm/`, `dino.*` and `siglip.*` too. What it lacks comes from the hub."""
    folder = Path(name)
    run = _run_folder(folder)
    if run is None and name != NAME:
        raise UserError(f"of the Prismatic models only {NAME} is supported, and not '{name}'")
    # The gated part comes first, so that nobody downloads 27 GB in vain.
    llm = folder / "llm"
    if not llm.is_dir():
        downloaded = [_download(_LLAMA, file, "llm/") for file in _TOKENIZER]
        llm = downloaded[0].parent
    dino = _vision_weights(folder, "dino")
    siglip = _vision_weights(folder, "siglip")
    if run is None:
        _download(_RUNS, f"{NAME}/{_CHECKPOINT}", f"run/{_CHECKPOINT}")
        run = _download(_RUNS, f"{NAME}/config.json", "run/config.json").parent
    _check_design(run / "config.json")
    return Files(run / _CHECKPOINT, llm, dino, siglip)


def _vision_weights(folder: Path, part: str) -> Path:
    for path in (folder / f"{part}.safetensors", folder / f"{part}.pth"):
        if path.exists():
            return path
    repository, file = _VISION[part]
    return _download(repository, file, f"{part}.safetensors")


def _run_folder(folder: Path) -> Path | None:
    return next((run for run in (folder, folder / "run") if (run / _CHECKPOINT).exists()), None)


def _check_design(path: Path) -> None:
    try:
        design = dict(json.loads(path.read_bytes())["model"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is not the configuration of a Prismatic run") from None
    for key, wanted in _DESIGN.items():
        if design.get(key) != wanted:
            raise UserError(f"{path}: {key} is {design.get(key)!r}; only {wanted!r} is supported")


def _download(repository: str, file: str, place: str) -> Path:
    hub.prepare()
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file)
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, file))
    except Exception as error:
        cause = first_line(error)
        access = ""
        if isinstance(error, errors.GatedRepoError) or repository == _LLAMA:
            access = "It is gated: accept its licence on its page, and run `hf auth login`. "
        raise UserError(
            f"the Hugging Face hub did not give {file} of {repository} ({cause}). {access}"
            f"To do without the hub, put that part in a folder as {place}, and give it as the model"
        ) from error
