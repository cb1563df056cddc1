"""Transformer layers for inference alone: fused, prepacked, with the residual stream in fp32."""

import functools
import platform
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cr_ros.models.fast import int7, probing

_SHORT_MASK_ROWS = 256
_BLOCK_ROWS = 64

type Product = Callable[[Tensor], Tensor]


def _on_onednn(x: Tensor) -> bool:
    return x.is_cpu and onednn_works(torch.float32)


def _multiplied_as(dtype: torch.dtype) -> torch.dtype:
    """A processor with bfloat16 multiplies exactly and sums in float32. So one without it gets the
    same numbers, but for the order of the sums, by widening what goes in and rounding the result.
    """
    return dtype if onednn_works(dtype) else torch.float32


@functools.cache
def onednn_works(dtype: torch.dtype) -> bool:
    """Whether torch's private oneDNN operators serve this type. If not, public ones do the work."""
    if platform.machine() not in ("x86_64", "AMD64"):
        return False
    x = probing.sample(8, 32).to(dtype)
    weight = probing.sample(16, 32).to(dtype)
    bias = probing.sample(16).to(dtype)
    plain = functional.linear(x.float(), weight.float())
    fused = functional.gelu(plain + bias, approximate="tanh")

    def attempt() -> Tensor:
        return torch.cat([_product(x, weight), _product(x, _pack(weight), bias, "tanh")])

    return probing.agrees(attempt, torch.cat([plain, fused]), tolerance=0.02)


def _pack(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, 256)
    return packed


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None, gelu: str = "") -> Tensor:
    activation = "gelu" if gelu else "none"
    y: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, activation, [], gelu)
    return y


def _taken_from(layers: Sequence[Any]) -> tuple[Tensor, Tensor | None]:
    """The weights and the biases of layers that have the same input."""
    weight = torch.cat([layer.weight.detach().flatten(1) for layer in layers])
    biased = layers[0].bias is not None
    bias = torch.cat([layer.bias.detach() for layer in layers]) if biased else None
    for layer in layers:
        del layer.weight  # Or the model would be held twice.
    return weight, bias


class Linear:
    """Several `nn.Linear`s on the same input as one product, with an activation fused in.

    `gelu` is its approximation, "tanh" or "none"; empty for no activation.
    """

    def __init__(self, *layers: Any, gelu: str = "") -> None:
        weight, bias = _taken_from(layers)
        self._dtype = weight.dtype
        self._gelu = gelu
        self._packed = _on_onednn(weight)
        self._wide = _multiplied_as(weight.dtype) if self._packed else weight.dtype
        self._weight = _pack(weight.to(self._wide)) if self._packed else weight
        self._bias = None if bias is None else bias.to(self._wide)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self._dtype)
        if self._packed:
            return _product(x.to(self._wide), self._weight, self._bias, self._gelu).to(x.dtype)
        y = functional.linear(x, self._weight, self._bias)
        return functional.gelu(y, approximate=self._gelu) if self._gelu else y


class Arithmetic(NamedTuple):
    """Where layers are to compute, and in what."""

    device: str
    precision: str

    @property
    def like(self) -> Tensor:
        """It has the device and the type for whatever is not in integers."""
        dtype = torch.float32 if self.precision == "int7" else getattr(torch, self.precision)
        return torch.empty(0, dtype=dtype, device=self.device)

    def linear(self, *layers: Any, gelu: str = "") -> Product:
        if self.precision != "int7":
            return Linear(*(layer.to(self.like) for layer in layers), gelu=gelu)
        return int7.Int7Linear(*_taken_from(layers), gelu=bool(gelu))

    @property
    def attend(self) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        return int7.attend if self.precision == "int7" else _attend


def _attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Full attention, from (heads, tokens, size) to (tokens, heads * size)."""
    if not _on_onednn(q):
        mixed = functional.scaled_dot_product_attention(q[None], k[None], v[None])
        return mixed[0].transpose(0, 1).flatten(1)
    # Twice as fast as torch's CPU kernel: oneDNN multiplies, and a head's scores stay in the cache.
    # Centring the keys leaves the softmax as it is, and the scores small enough for bf16.
    q = torch.mul(q, q.shape[-1] ** -0.5, out=q.new_empty(q.shape))
    k = torch.sub(k, k.mean(1, keepdim=True), out=k.new_empty(k.shape))
    return torch.cat(
        [_attend_one_head(*head) for head in zip(q, k, v.contiguous(), strict=True)], dim=1
    )


def _attend_one_head(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    # In float32, `@` goes to MKL, which is slow on AMD's processors.
    wide = _multiplied_as(q.dtype)
    product = _product if wide == torch.float32 else functional.linear
    scores = product(q.to(wide), k.to(wide)).to(q.dtype)
    torch.softmax(scores, -1, out=scores)
    return product(scores.to(wide), v.to(wide).T).to(q.dtype)


class EncoderLayer:
    """A vision transformer's block."""

    def __init__(
        self,
        heads: int,
        norms: Sequence[Callable[[Tensor], Tensor]],
        attention: tuple[Product, Product],
        mlp: tuple[Product, Product],
        attend: Callable[[Tensor, Tensor, Tensor], Tensor] = _attend,
    ) -> None:
        self._attend = attend
        self._heads = heads
        self._attention_norm, self._mlp_norm = norms
        self._qkv, self._out = attention
        self._up, self._down = mlp

    def __call__(self, x: Tensor) -> Tensor:
        qkv = self._qkv(self._attention_norm(x)).view(len(x), 3, self._heads, -1)
        x += self._out(self._attend(*qkv.permute(1, 2, 0, 3)))
        x += self._down(self._up(self._mlp_norm(x)))
        return x


class MaskBlock(NamedTuple):
    """A part of an attention mask."""

    rows: Tensor | slice
    columns: Tensor | slice
    mask: Tensor


def cover(mask: Tensor) -> list[MaskBlock]:
    """Blocks for all rows. A long mask is mostly shut, and they leave out much of that."""
    if len(mask) <= _SHORT_MASK_ROWS or not mask.is_cpu:
        return [MaskBlock(slice(None), slice(None), mask)]
    blocks = []
    for start in range(0, len(mask), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        (columns,) = torch.where((mask[rows] == 0).any(0))
        blocks.append(MaskBlock(rows, columns, mask[rows, columns]))
    return blocks


class DecoderLayer:
    """A Llama block under any attention mask."""

    def __init__(self, layer: Any, arithmetic: Arithmetic) -> None:
        attention = layer.self_attn
        mlp = layer.mlp
        self._head_size = attention.head_dim
        self._heads = attention.config.num_attention_heads
        self._key_heads = attention.config.num_key_value_heads
        self._attention_norm = layer.input_layernorm.to(arithmetic.like).float()
        self._mlp_norm = layer.post_attention_layernorm.to(arithmetic.like).float()
        self._qkv = arithmetic.linear(attention.q_proj, attention.k_proj, attention.v_proj)
        self._out = arithmetic.linear(attention.o_proj)
        self._gate_up = arithmetic.linear(mlp.gate_proj, mlp.up_proj)
        self._down = arithmetic.linear(mlp.down_proj)

    def __call__(
        self,
        x: Tensor,
        rotation: tuple[Tensor, Tensor],
        mask: Tensor,
        blocks: Sequence[MaskBlock],
        watched: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The new states of the blocks' rows, and the mean attention of the `watched` ones.

        `rotation` is the cosine and the signed sine of RoPE.
        """
        # At these lengths attention costs no more in fp32, and much of bf16's error arises in it.
        qkv = self._qkv(self._attention_norm(x)).float()
        qkv = qkv.view(1, len(x), -1, self._head_size).transpose(1, 2)
        qk, v = qkv.split_with_sizes([self._heads + self._key_heads, self._key_heads], dim=1)
        cos, sin = rotation
        qk = torch.addcmul(qk * cos, qk.roll(self._head_size // 2, -1), sin)
        q, k = qk.split_with_sizes([self._heads, self._key_heads], dim=1)
        mixed = [
            functional.scaled_dot_product_attention(
                q[:, :, rows], k[:, :, columns], v[:, :, columns], part, enable_gqa=True
            )[0].transpose(0, 1)
            for rows, columns, part in blocks
        ]
        x = torch.cat([x[block.rows] for block in blocks])
        x += self._out(torch.cat(mixed).flatten(1))
        gate, up = self._gate_up(self._mlp_norm(x)).chunk(2, dim=-1)
        x += self._down(functional.silu(gate).mul_(up))
        if not len(watched):
            return x, mask[watched]
        grouped = torch.unflatten(q[0, :, watched], 0, (self._key_heads, -1))
        scores = (grouped * self._head_size**-0.5) @ k[0, :, None].mT + mask[watched]
        return x, scores.softmax(-1).mean((0, 1))
