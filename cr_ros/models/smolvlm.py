"""The tuned path for SmolVLM and its kin (Idefics3).

Vision runs once per image, all prompts share one sequence, and only the rows of the choices are
taken from the head.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL.Image import Resampling
from torch import Tensor
from torch.nn import functional

from cr_ros.errors import UserError
from cr_ros.geometry import Array
from cr_ros.models.layers import DecoderLayer, EncoderLayer, Linear
from cr_ros.models.plain import Chat
from cr_ros.models.tree import TokenTree
from cr_ros.models.vlm import Prompt


def supports(config: Any, processor: Any) -> bool:
    return (
        config.model_type in ("idefics3", "smolvlm")
        and config.text_config.model_type == "llama"
        and config.vision_config.hidden_act == "gelu_pytorch_tanh"
        and processor.image_processor.resample == Resampling.LANCZOS
    )


def _preprocess(image: Array, settings: Any) -> Tensor:
    """The processor's two Lanczos resizes, in a fifth of its time. The model notices any other."""
    longest, tile = settings.size["longest_edge"], settings.max_image_size["longest_edge"]
    large = [max(longest * side // max(image.shape[:2]), 1) for side in image.shape[:2]]
    x = torch.tensor(image).permute(2, 0, 1)[None]
    for size in ([side + side % 2 for side in large], [tile, tile]):
        x = functional.interpolate(x, size, mode="lanczos", antialias=True)
    mean, std = (torch.tensor(v).view(3, 1, 1) for v in (settings.image_mean, settings.image_std))
    return (x[0].contiguous() * float(settings.rescale_factor) - mean) / std


class SmolVlm:
    """Takes `model` apart. Converting it a layer at a time keeps it from being held twice."""

    def __init__(self, model: Any, processor: Any, name: str, revision: str, like: Tensor) -> None:
        """`like` has the device and the type to compute in."""
        self.name, self.revision = name, revision
        self.precision = str(like.dtype).removeprefix("torch.")
        self._device, self._chat = like.device, Chat(processor)
        self._tokens = functools.lru_cache(256)(self._tokenise)

        vision, text = model.model.vision_model, model.model.text_model
        self._patch = vision.embeddings.patch_size
        self._patches = Linear(vision.embeddings.patch_embedding.to(like).float())
        self._places = vision.embeddings.position_embedding.to(like).weight.detach().float()
        self._encoder = [EncoderLayer(layer.to(like)) for layer in vision.encoder.layers]
        self._vision_norm = vision.post_layernorm.to(like).float()
        self._merge = model.config.scale_factor
        self._side = vision.embeddings.num_patches_per_side // self._merge
        self._project = Linear(model.model.connector.modality_projection.proj.to(like).float())

        self._decoder = [DecoderLayer(layer.to(like)) for layer in text.layers]
        self._rotary, self._norm = text.rotary_emb.to(like.device), text.norm.to(like).float()
        # Copies, so that the checkpoint's memory map is let go.
        self._embed, self._head = (
            table.weight.detach().to(like.device, copy=True)
            for table in (text.embed_tokens, model.lm_head)
        )
        self._image_token = model.config.image_token_id
        self._longest = model.config.text_config.max_position_embeddings
        blank = np.zeros((32, 32, 3), np.uint8)
        self._image_tokens = processor(
            text=str(processor.image_token), images=[blank], add_special_tokens=False
        )["input_ids"][0]

    @torch.inference_mode()
    def probabilities(self, images: Sequence[Array], prompts: Sequence[Prompt]) -> list[Array]:
        tree, ends, choices = TokenTree(), [], []
        slots: dict[int, list[int]] = {}
        hidden = []
        for prompt in prompts:
            tokens, first, choice_tokens = self._tokens(prompt._replace(image=0, strip=None))
            after = first + self._side**2
            path = tree.add(
                (token, prompt.image if i >= first else None, prompt.strip if i >= after else None)
                for i, token in enumerate(tokens)
            )
            slots[prompt.image] = path[first:after]
            if prompt.strip:
                outside = np.compress(self._outside(prompt.strip), path[first:after])
                hidden.append(np.ix_(np.array(path[after:]), outside))
            ends.append(path[-1])
            choices.append(choice_tokens)
        mask = tree.mask()
        for block in hidden:
            mask[block] = False

        x = self._embed[[key[0] for key in tree.keys]].float()
        for index, nodes in slots.items():
            x[nodes] = self._see(images[index]).float()
        states = self._read(x, self._tensor(tree.positions), self._tensor(mask), self._tensor(ends))
        return [
            np.asarray((self._head[tokens].float() @ state).double().softmax(0).cpu())
            for tokens, state in zip(choices, states, strict=True)
        ]

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    def _tokenise(self, prompt: Prompt) -> tuple[list[int], int, list[int]]:
        """A prompt's tokens, where its image starts among them, and the tokens of its choices."""
        (tokens,) = self._chat.encode([self._chat.text(prompt)])
        at = tokens.index(self._image_token)
        tokens[at : at + 1] = self._image_tokens
        if len(tokens) > self._longest:
            raise UserError(f"a prompt of {len(tokens)} tokens is too long for {self.name}")
        return tokens, tokens.index(self._image_token), self._chat.choice_tokens(prompt)

    def _outside(self, strip: tuple[float, float]) -> Array:
        """For each image token, whether it lies wholly outside a strip."""
        left = np.arange(self._side**2) % self._side / self._side
        return np.asarray((left + 1 / self._side <= strip[0]) | (left >= strip[1]))

    def _see(self, image: Array) -> Tensor:
        p, m, side = self._patch, self._merge, self._side
        pixels = _preprocess(image, self._chat.processor.image_processor).to(self._device)
        patches = pixels.view(3, side * m, p, side * m, p).permute(1, 3, 0, 2, 4)
        x = self._places + self._patches(patches.reshape(len(self._places), -1))
        for layer in self._encoder:
            x = layer(x)
        x = self._vision_norm(x).view(side, m, side, m, -1).transpose(1, 2)
        return self._project(x.reshape(side * side, -1))

    def _read(self, x: Tensor, positions: Tensor, allowed: Tensor, ends: Tensor) -> Tensor:
        """The final states at `ends`."""
        cos, sin = self._rotary(x, positions[None])
        sin[..., : sin.shape[-1] // 2] *= -1
        mask = torch.where(allowed, 0.0, -torch.inf)
        for layer in self._decoder:
            x = layer(x, (cos, sin), mask, ends if layer is self._decoder[-1] else slice(None))
        states: Tensor = self._norm(x)
        return states
