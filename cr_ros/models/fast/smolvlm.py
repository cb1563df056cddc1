"""SmolVLM and its kin (Idefics3), on the tuned path."""

from typing import Any

import numpy as np
import torch
from PIL.Image import Resampling
from torch import Tensor

from cr_ros.geometry import Array
from cr_ros.models.fast import lanczos
from cr_ros.models.fast.layers import Arithmetic, EncoderLayer, Linear
from cr_ros.models.fast.vlm_runner import TokenisedPrompt, TunedVlm
from cr_ros.models.load import Source
from cr_ros.models.transformers_vlm import Chat
from cr_ros.models.vlm import ImagePrompt


def supports(config: Any, processor: Any) -> bool:
    return (
        config.model_type in ("idefics3", "smolvlm")
        and config.text_config.model_type == "llama"
        and config.vision_config.hidden_act == "gelu_pytorch_tanh"
        and processor.image_processor.resample == Resampling.LANCZOS
    )


def _preprocess(image: Array, settings: Any) -> Tensor:
    """The processor's two Lanczos resizes. The model notices any other."""
    longest = settings.size["longest_edge"]
    tile = settings.max_image_size["longest_edge"]
    large = [max(longest * side // max(image.shape[:2]), 1) for side in image.shape[:2]]
    x = torch.tensor(image).permute(2, 0, 1).contiguous()
    for size in ([side + side % 2 for side in large], [tile, tile]):
        x = lanczos.resize(x, size)
    mean = torch.tensor(settings.image_mean).view(3, 1, 1)
    std = torch.tensor(settings.image_std).view(3, 1, 1)
    return (x * float(settings.rescale_factor) - mean) / std


def encoder_block(layer: Any, arithmetic: Arithmetic) -> EncoderLayer:
    """Of SigLIP, which is also these models' vision tower."""
    attention = layer.self_attn
    linear = arithmetic.linear
    return EncoderLayer(
        attention.num_heads,
        [norm.to(arithmetic.like).float() for norm in (layer.layer_norm1, layer.layer_norm2)],
        (linear(attention.q_proj, attention.k_proj, attention.v_proj), linear(attention.out_proj)),
        (linear(layer.mlp.fc1, gelu="tanh"), linear(layer.mlp.fc2)),
        arithmetic.attend,
    )


class SmolVlm(TunedVlm):
    def __init__(self, model: Any, processor: Any, source: Source) -> None:
        arithmetic = Arithmetic(source.device, source.precision)
        like = arithmetic.like
        self._chat = Chat(processor)
        vision = model.model.vision_model
        self._patch = vision.embeddings.patch_size
        self._patches = Linear(vision.embeddings.patch_embedding.to(like).float())
        self._position_embeddings = (
            vision.embeddings.position_embedding.to(like).weight.detach().float()
        )
        self._encoder = [encoder_block(layer, arithmetic) for layer in vision.encoder.layers]
        self._vision_norm = vision.post_layernorm.to(like).float()
        self._merge = model.config.scale_factor
        self._side = vision.embeddings.num_patches_per_side // self._merge
        self._project = Linear(model.model.connector.modality_projection.proj.to(like).float())

        super().__init__(
            model.model.text_model, model.lm_head, source.name, source.revision, arithmetic
        )
        self._image_token = model.config.image_token_id
        blank = np.zeros((32, 32, 3), np.uint8)
        self._image_tokens = processor(
            text=str(processor.image_token), images=[blank], add_special_tokens=False
        )["input_ids"][0]

    def _tokenise(self, prompt: ImagePrompt) -> TokenisedPrompt:
        (tokens,) = self._chat.encode([self._chat.text(prompt)])
        at = tokens.index(self._image_token)
        tokens[at : at + 1] = self._image_tokens
        image_start = tokens.index(self._image_token)
        return TokenisedPrompt(tokens, image_start, self._chat.choice_tokens(prompt))

    def _see(self, image: Array) -> Tensor:
        patch = self._patch
        merge = self._merge
        side = self._side
        pixels = _preprocess(image, self._chat.processor.image_processor).to(self._device)
        patches = pixels.view(3, side * merge, patch, side * merge, patch).permute(1, 3, 0, 2, 4)
        patches = patches.reshape(len(self._position_embeddings), -1)
        x = self._position_embeddings + self._patches(patches)
        for layer in self._encoder:
            x = layer(x)
        x = self._vision_norm(x).view(side, merge, side, merge, -1).transpose(1, 2)
        return self._project(x.reshape(side * side, -1))
