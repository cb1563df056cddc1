"""Transformer layers for inference alone: fused, prepacked, with the residual stream in fp32."""

import functools
import platform
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cr_ros.models.fast import int7, probing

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
