"""A Llama under any attention mask. It remembers how the latest sequence began."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cr_ros.models.fast.layers import Arithmetic

_SHORT_MASK_ROWS = 256
_BLOCK_ROWS = 64


class MaskBlock(NamedTuple):
    """A part of an attention mask."""

    rows: Tensor | slice
    columns: Tensor | slice
    mask: Tensor


def cover(mask: Tensor, first: int = 0) -> list[MaskBlock]:
    """Blocks for the rows from `first` on. They leave out much of what a long mask shuts."""
    if len(mask) - first <= _SHORT_MASK_ROWS or not mask.is_cpu:
        return [MaskBlock(slice(first, len(mask)), slice(mask.shape[1]), mask[first:])]
    blocks = []
    for start in range(first, len(mask), _BLOCK_ROWS):
        rows = slice(start, min(start + _BLOCK_ROWS, len(mask)))
        (columns,) = torch.where((mask[rows] == 0).any(0))
        blocks.append(MaskBlock(rows, columns, mask[rows, columns]))
    return blocks


class _Layer:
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

    def project(self, x: Tensor, cos: Tensor, sin: Tensor) -> tuple[Tensor, Tensor]:
        """The queries, and the keys stacked on the values. `sin` is RoPE's signed sine."""
        # At these lengths attention costs no more in fp32, and much of bf16's error arises in it.
        qkv = self._qkv(self._attention_norm(x)).float()
        qkv = qkv.view(1, len(x), -1, self._head_size).transpose(1, 2)
        qk, v = qkv.split_with_sizes([self._heads + self._key_heads, self._key_heads], dim=1)
        qk = torch.addcmul(qk * cos, qk.roll(self._head_size // 2, -1), sin)
        q, k = qk.split_with_sizes([self._heads, self._key_heads], dim=1)
        return q, torch.stack([k, v])

    def __call__(self, x: Tensor, q: Tensor, kv: Tensor, blocks: Sequence[MaskBlock]) -> Tensor:
        """The new states of the blocks' rows."""
        k, v = kv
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
        return x

    def attention(self, q: Tensor, kv: Tensor, mask: Tensor) -> Tensor:
        """The mean over the heads."""
        grouped = torch.unflatten(q[0], 0, (self._key_heads, -1))
        scores: Tensor = (grouped * self._head_size**-0.5) @ kv[0, 0, :, None].mT + mask
        return scores.softmax(-1).mean((0, 1))


class _Opening(NamedTuple):
    embeddings: Tensor
    keys_and_values: list[Tensor]  # For each layer.


class Decoder:
    """Takes `llama` apart. Converting it a layer at a time keeps it from being held twice."""

    def __init__(self, llama: Any, arithmetic: Arithmetic) -> None:
        self._layers = [_Layer(layer, arithmetic) for layer in llama.layers]
        self._rotary = llama.rotary_emb.to(arithmetic.device)
        self._norm = llama.norm.to(arithmetic.like).float()
        self.latest: _Opening | None = None

    def __call__(
        self,
        x: Tensor,
        allowed: Tensor,
        positions: Tensor,
        opening: int,
        ends: Tensor,
        watched: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The final states at `ends`, and the mean attention of the `watched` tokens.

        The first `opening` tokens are a plain sequence, and none of them is an end or is watched.
        If the latest call opened alike, as when a view is first looked at and then read, they are
        not computed again.
        """
        embeddings = x[:opening].clone()
        latest = self.latest
        known = latest.keys_and_values if latest and latest.embeddings.equal(embeddings) else []
        first = opening if known else 0
        mask = torch.where(allowed[first:], 0.0, -torch.inf)
        # The opening has blocks of its own, so that the rest is computed alike either way.
        every = [] if known else cover(mask[:opening, :opening])
        every += cover(mask, opening - first)
        last = [MaskBlock(ends - first, slice(None), mask[ends - first])]
        x = x[first:]
        cos, sin = self._rotary(x, positions[None, first:])
        sin[..., : sin.shape[-1] // 2] *= -1
        watched = watched - first
        attention = x.new_zeros(len(watched), len(allowed))
        kept = []
        for n, layer in enumerate(self._layers):
            q, kv = layer.project(x, cos, sin)
            if known:
                kv = torch.cat([known[n], kv], dim=3)
            kept.append(known[n] if known else kv[:, :, :, :opening].clone())
            if len(watched):
                attention += layer.attention(q[:, :, watched], kv, mask[watched])
            x = layer(x, q, kv, last if layer is self._layers[-1] else every)
        self.latest = _Opening(embeddings, kept)
        return self._norm(x), attention / len(self._layers)
