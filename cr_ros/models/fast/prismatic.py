"""Prismatic's `prism-dinosiglip+7b` on the tuned path, with none of its own package or timm."""

import functools
import math
import pickle
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from cr_ros.errors import UserError
from cr_ros.geometry import Array
from cr_ros.models.chat import ControlTokens
from cr_ros.models.fast.layers import Arithmetic, EncoderLayer, Linear
from cr_ros.models.fast.vlm_runner import TokenisedPrompt, TunedVlm
from cr_ros.models.prismatic_files import Files
from cr_ros.models.transformers_vlm import counted_tokens
from cr_ros.models.vlm import ImagePrompt

_PIXELS = 384
_PATCH = 14
_SIDE = _PIXELS // _PATCH
Weights = dict[str, Tensor]


class _PixelStatistics(NamedTuple):
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


_DINO_PIXELS = _PixelStatistics(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
_SIGLIP_PIXELS = _PixelStatistics(mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))


class Prismatic(TunedVlm):
    _side = _SIDE

    def __init__(self, files: Files, name: str, revision: str, device: str, precision: str) -> None:
        arithmetic = Arithmetic(device, precision)
        like = arithmetic.like
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(files.llm)
        self._control_tokens = ControlTokens(self._tokenizer)
        try:
            self._encoders = [
                _VisionEncoder(_read(files.dino), _DINO_PIXELS, like),
                _VisionEncoder(_read(files.siglip), _SIGLIP_PIXELS, like),
            ]
            parts = _read(files.checkpoint)["model"]
            self._projector = [
                _linear(parts["projector"], "projector.0", like, gelu="none"),
                _linear(parts["projector"], "projector.2", like, gelu="none"),
                _linear(parts["projector"], "projector.4", like),
            ]
            llama = _llama(files.llm, parts["llm_backbone"])
        except (KeyError, RuntimeError) as error:
            raise ValueError(f"some weights are missing or misshapen: {error}") from error
        super().__init__(llama.model, llama.lm_head, name, revision, arithmetic)

    def _tokenise(self, prompt: ImagePrompt) -> TokenisedPrompt:
        """The model was trained to answer at once, so `prompt.reply` is left out."""
        escape = self._control_tokens.escape
        texts = [f"In: {escape(prompt.text).strip()}\nOut:", *map(escape, prompt.choices)]
        text, *spelt = self._tokenizer(texts, add_special_tokens=False)["input_ids"]
        choices = counted_tokens(prompt, spelt)
        placeholders = [0] * _SIDE**2
        tokens = [self._tokenizer.bos_token_id, *placeholders, *text]
        return TokenisedPrompt(tokens, image_start=1, choices=choices)

    def _see(self, image: Array) -> Tensor:
        square = Image.fromarray(image).resize((_PIXELS, _PIXELS), Image.Resampling.BICUBIC)
        pixels = torch.tensor(np.asarray(square), device=self._device) / 255
        x = torch.cat([encoder(pixels) for encoder in self._encoders], dim=1)
        for layer in self._projector:
            x = layer(x)
        return x


class _VisionEncoder:
    """A timm vision transformer, as far as its second-to-last block."""

    def __init__(self, weights: Weights, statistics: _PixelStatistics, like: Tensor) -> None:
        # open_clip's files have the same names, under a prefix.
        weights = {key.removeprefix("visual.trunk."): value for key, value in weights.items()}
        float32 = like.float()
        self._mean = torch.tensor(statistics.mean).to(float32)
        self._std = torch.tensor(statistics.std).to(float32)
        self._patches = _linear(weights, "patch_embed.proj", float32)
        self._position_embeddings = _resized(weights["pos_embed"].to(float32))
        self._prefix_tokens = [
            weights[k][0].to(float32) for k in ("cls_token", "reg_token") if k in weights
        ]
        depth = sum(key.startswith("blocks.") and key.endswith(".norm1.bias") for key in weights)
        width = self._position_embeddings.shape[1]
        heads = min(width // 16, 16)  # The files don't say. Both real models have 16.
        self._blocks = [_block(weights, f"blocks.{n}", heads, like) for n in range(depth - 1)]

    def __call__(self, pixels: Tensor) -> Tensor:
        used = ((pixels - self._mean) / self._std)[: _SIDE * _PATCH, : _SIDE * _PATCH]
        patches = used.reshape(_SIDE, _PATCH, _SIDE, _PATCH, 3).permute(0, 2, 4, 1, 3)
        x = self._position_embeddings + self._patches(patches.reshape(_SIDE**2, -1))
        x = torch.cat([*self._prefix_tokens, x])
        for block in self._blocks:
            x = block(x)
        return x[-(_SIDE**2) :]


def _resized(position_embeddings: Tensor) -> Tensor:
    """For this model's number of patches."""
    side = math.isqrt(position_embeddings.shape[1])
    width = position_embeddings.shape[2]
    grid = position_embeddings.view(1, side, side, width).permute(0, 3, 1, 2)
    grid = functional.interpolate(grid, (_SIDE, _SIDE), mode="bicubic", antialias=True)
    return grid[0].flatten(1).T.contiguous()


def _block(weights: Weights, name: str, heads: int, like: Tensor) -> EncoderLayer:
    def norm(n: int) -> Any:
        own = {k: weights[f"{name}.norm{n}.{k}"].to(like.float()) for k in ("weight", "bias")}
        return functools.partial(
            functional.layer_norm, normalized_shape=own["bias"].shape, eps=1e-6, **own
        )

    def linear(part: str, gelu: str = "", scale: str = "") -> Linear:
        return _linear(weights, f"{name}.{part}", like, gelu, weights.get(f"{name}.{scale}.gamma"))

    attention = linear("attn.qkv"), linear("attn.proj", scale="ls1")
    mlp = linear("mlp.fc1", gelu="none"), linear("mlp.fc2", scale="ls2")
    return EncoderLayer(heads, (norm(1), norm(2)), attention, mlp)


def _linear(
    weights: Weights, name: str, like: Tensor, gelu: str = "", scale: Tensor | None = None
) -> Linear:
    weight = weights[f"{name}.weight"]
    bias = weights[f"{name}.bias"]
    if scale is not None:  # DINO's layer scale.
        weight = weight * scale[:, None]
        bias = bias * scale
    return Linear(SimpleNamespace(weight=weight.to(like), bias=bias.to(like)), gelu=gelu)


def _llama(folder: Path, weights: Weights) -> Any:
    weights = {key.removeprefix("llm."): value for key, value in weights.items()}
    config = transformers.LlamaConfig.from_pretrained(folder)
    config.vocab_size = len(weights["lm_head.weight"])  # Prismatic pads it.
    with torch.device("meta"):
        llama = transformers.LlamaForCausalLM(config)
    llama.load_state_dict(weights, assign=True)
    llama.model.rotary_emb = type(llama.model.rotary_emb)(config)
    return llama


def _read(path: Path) -> Any:
    """Tensors alone: no code in a file is ever run."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (pickle.UnpicklingError, RuntimeError, SafetensorError):
        raise UserError(f"{path} is damaged, or holds more than weights") from None
