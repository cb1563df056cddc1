"""SigLIP: how well a caption fits an image, at a fraction of a VLM's cost."""

import functools
import gc
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional

from cr_ros.errors import UserError
from cr_ros.geometry import Array
from cr_ros.models.fast.layers import Arithmetic, Linear
from cr_ros.models.fast.smolvlm import encoder_block
from cr_ros.models.load import find, loading

_CAPTIONS_KEPT = 1024


class Siglip:
    """An `ImageText`."""

    def __init__(self, name: str, device: str, precision: str) -> None:
        source = find(name, device, precision, integer="int7")
        self.identity = f"{source.name} {source.revision}"
        self.precision = source.precision
        arithmetic = Arithmetic(source.device, source.precision)
        with loading(name, "an image-text model"):
            if transformers.AutoConfig.from_pretrained(source.folder).model_type != "siglip":
                raise UserError(f"'{name}' is not a SigLIP model of a fixed image size")
            model: Any = transformers.SiglipModel.from_pretrained(source.folder, dtype="auto")
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(source.folder)
        self._scale = float(model.logit_scale.detach().exp())
        self._bias = float(model.logit_bias.detach())
        self._take_vision(model.vision_model, arithmetic)
        self._take_text(model.text_model, arithmetic)
        self._caption = functools.lru_cache(_CAPTIONS_KEPT)(self._read)
        self._latest = (np.zeros(0), np.zeros(0))  # An image, and its embedding.
        del model
        gc.collect()

    def _take_vision(self, vision: Any, arithmetic: Arithmetic) -> None:
        like = arithmetic.like
        self._side = vision.config.image_size
        self._patch = vision.config.patch_size
        self._patches = Linear(vision.embeddings.patch_embedding.to(like))
        self._image_positions = _copied(vision.embeddings.position_embedding.weight, like).float()
        self._image_layers = [encoder_block(layer, arithmetic) for layer in vision.encoder.layers]
        self._image_norm = vision.post_layernorm.to(like).float()
        self._pool = vision.head.to(like).float()

    def _take_text(self, text: Any, arithmetic: Arithmetic) -> None:
        like = arithmetic.like
        # Few of its rows are ever read, so it stays in the checkpoint's memory map.
        self._words = text.embeddings.token_embedding.weight.detach()
        self._text_positions = _copied(text.embeddings.position_embedding.weight, like).float()
        self._text_layers = [encoder_block(layer, arithmetic) for layer in text.encoder.layers]
        self._text_norm = text.final_layer_norm.to(like).float()
        self._text_head = text.head.to(like).float()

    def embed(self, image: Array) -> Array:
        """A view is scored and then remembered, and should cost only once."""
        if not np.array_equal(image, self._latest[0]):
            self._latest = (image.copy(), self._see(image))
        return self._latest[1]

    def keys(self, captions: Sequence[str]) -> Array:
        return np.array([self._scale * self._caption(caption) for caption in captions])

    @torch.inference_mode()
    def _see(self, image: Array) -> Array:
        side = self._side
        count = side // self._patch
        pixels = torch.tensor(image).permute(2, 0, 1)[None]
        pixels = functional.interpolate(pixels, (side, side), mode="bilinear", antialias=True)
        pixels = pixels[0].to(self._image_positions.device) / 127.5 - 1
        patches = pixels.reshape(3, count, self._patch, count, self._patch).permute(1, 3, 0, 2, 4)
        x = self._image_positions + self._patches(patches.reshape(count**2, -1))
        for layer in self._image_layers:
            x = layer(x)
        return _unit(self._pool(self._image_norm(x)[None])[0])

    def odds(self, embedding: Array, captions: Sequence[str]) -> Array:
        cosines = np.array([self._caption(caption) @ embedding for caption in captions])
        return np.asarray(self._scale * cosines + self._bias)

    @torch.inference_mode()
    def _read(self, caption: str) -> Array:
        # It was trained on lower-case text that is padded to the full length.
        tokens = self._tokenizer(
            caption.lower(),
            padding="max_length",
            max_length=len(self._text_positions),
            truncation=True,
            split_special_tokens=True,
        )["input_ids"]
        x = self._text_positions + self._words[tokens].to(self._text_positions)
        for layer in self._text_layers:
            x = layer(x)
        return _unit(self._text_head(self._text_norm(x[-1])))


def _copied(weight: Tensor, like: Tensor) -> Tensor:
    return weight.detach().to(like, copy=True)


def _unit(vector: Tensor) -> Array:
    return np.asarray(functional.normalize(vector.double(), dim=0).cpu())
