"""The tuned path for vision-language models whose language model is a Llama.

Vision runs once per image, and all prompts and replies share one sequence. Where each choice is one
token, only their rows are taken from the head.
"""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cr_ros.errors import UserError
from cr_ros.geometry import Array
from cr_ros.models.fast.decoder import Decoder
from cr_ros.models.fast.layers import Arithmetic, Product
from cr_ros.models.fast.token_tree import TokenTree
from cr_ros.models.fast.vision_cache import VisionCache, image_key
from cr_ros.models.transformers_vlm import shared_out
from cr_ros.models.vlm import ImagePrompt, Word

_FAINT = 1e-3  # Attention below this is noise.


class TokenisedPrompt(NamedTuple):
    tokens: list[int]
    image_start: int
    choices: list[tuple[int, ...]]  # The tokens of each that count.


class _TreeKey(NamedTuple):
    """Prompts share a token only if it also follows the same image, and sees the same strip."""

    token: int
    image: int | None
    strip: tuple[float, float] | None


class _PromptNodes(NamedTuple):
    """Where a prompt lies in the token tree."""

    image: list[int]
    text: list[int]  # What follows the image.
    # For each choice, the node that predicts each of its tokens.
    replies: list[list[int]]


class TunedVlm:
    _side: int  # An image is a square of this many tokens each way.

    def __init__(
        self, llama: Any, head: Any, name: str, revision: str, arithmetic: Arithmetic
    ) -> None:
        like = arithmetic.like
        self.name = name
        self.revision = revision
        self.precision = arithmetic.precision
        self.vision_cache = VisionCache()
        self._device = like.device
        self._context_length = llama.config.max_position_embeddings
        self._tokens = functools.lru_cache(256)(self._tokenise)
        self._decoder = Decoder(llama, arithmetic)
        # Copies, so that the checkpoint's memory map is let go.
        self._embed = llama.embed_tokens.weight.detach().to(like.device, copy=True)
        self._head = head.weight.detach().to(like.device, copy=True)
        self._whole_head: Product = functools.partial(functional.linear, weight=self._head)
        if self.precision == "int7":
            self._whole_head = arithmetic.linear(head)

    def _tokenise(self, prompt: ImagePrompt) -> TokenisedPrompt:
        raise NotImplementedError

    def _see(self, image: Array) -> Tensor:
        """An image's tokens, row by row."""
        raise NotImplementedError

    def forget_images(self) -> None:
        self.vision_cache.clear()
        self._decoder.latest = None

    def probabilities(self, images: Sequence[Array], prompts: Sequence[ImagePrompt]) -> list[Array]:
        probabilities, _ = self.attend(images, prompts, [])
        return probabilities

    def logits(self, images: Sequence[Array], prompts: Sequence[ImagePrompt]) -> list[Tensor]:
        logits, _ = self._run(images, prompts, [])
        return logits

    def attend(
        self, images: Sequence[Array], prompts: Sequence[ImagePrompt], words: Sequence[Word]
    ) -> tuple[list[Array], list[Array]]:
        logits, attentions = self._run(images, prompts, words)
        probabilities = [
            shared_out(row.tolist(), self._tokenised(prompt).choices)
            for row, prompt in zip(logits, prompts, strict=True)
        ]
        return probabilities, [self._heatmap(attention) for attention in attentions]

    def _heatmap(self, attention: Tensor) -> Array:
        """Some places draw every word, so the last one's attention counts against those before."""
        excess = attention[-1] / (attention[:-1].mean(0) + _FAINT) - 1
        return np.asarray(excess.clamp(min=0).double().view(self._side, -1).cpu())

    @torch.inference_mode()
    def _run(
        self, images: Sequence[Array], prompts: Sequence[ImagePrompt], words: Sequence[Word]
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The logits, and for each word the attention to the image of the tokens up to it."""
        tree = TokenTree()
        nodes = [self._add_prompt(tree, prompt) for prompt in prompts]
        image_nodes = {prompt.image: own.image for prompt, own in zip(prompts, nodes, strict=True)}
        watched = [nodes[n].text[1 : self._text_tokens_up_to(prompts[n], end)] for n, end in words]
        ends = sorted({node for own in nodes for reply in own.replies for node in reply})

        states, attention = self._decoder(
            self._embeddings(tree, images, image_nodes),
            allowed=self._tensor(self._mask(tree, prompts, nodes)),
            positions=self._tensor(tree.positions).long(),
            opening=nodes[0].image[-1] + 1,
            ends=self._tensor(ends).long(),
            watched=self._tensor([node for own in watched for node in own]).long(),
        )
        state_at = dict(zip(ends, states, strict=True))
        logits = [
            self._choice_logits(self._tokenised(prompt).choices, own.replies, state_at)
            for prompt, own in zip(prompts, nodes, strict=True)
        ]
        parts = attention.split_with_sizes([len(own) for own in watched])
        seen = [nodes[word.prompt].image for word in words]
        return logits, [part[:, image] for part, image in zip(parts, seen, strict=True)]

    def _choice_logits(
        self, choices: list[tuple[int, ...]], replies: list[list[int]], state_at: dict[int, Tensor]
    ) -> Tensor:
        if all(len(tokens) == 1 for tokens in choices):
            rows: Tensor = self._head[[token for (token,) in choices]]
            return (rows.float() @ state_at[replies[0][0]]).cpu()
        used = sorted({node for reply in replies for node in reply})
        states = torch.stack([state_at[node] for node in used])
        # The whole head only gives the sum to divide by, which needs no more than its own type.
        totals = self._whole_head(states.to(self._head.dtype)).float().logsumexp(-1)
        logits = []
        for tokens, reply in zip(choices, replies, strict=True):
            places = [used.index(node) for node in reply]
            own = (self._head[list(tokens)].float() * states[places]).sum(-1)
            logits.append((own - totals[places]).sum())
        return torch.stack(logits).cpu()

    def _tokenised(self, prompt: ImagePrompt) -> TokenisedPrompt:
        """The image and the strip don't change the tokens, so they stay out of the cache's key."""
        return self._tokens(prompt._replace(image=0, strip=None))

    def _add_prompt(self, tree: TokenTree, prompt: ImagePrompt) -> _PromptNodes:
        tokens, image_start, choices = self._tokenised(prompt)
        if len(tokens) > self._context_length:
            raise UserError(f"a prompt of {len(tokens)} tokens is too long for {self.name}")
        image_end = image_start + self._side**2
        keys = [_TreeKey(token, None, None) for token in tokens[:image_start]]
        keys += [_TreeKey(token, prompt.image, None) for token in tokens[image_start:image_end]]
        keys += [_TreeKey(token, prompt.image, prompt.strip) for token in tokens[image_end:]]
        path = tree.add(keys)
        replies = []
        for choice in choices:
            begun = [_TreeKey(token, prompt.image, prompt.strip) for token in choice[:-1]]
            replies.append(tree.add(keys + begun)[len(keys) - 1 :] if begun else path[-1:])
        return _PromptNodes(path[image_start:image_end], path[image_end:], replies)

    def _text_tokens_up_to(self, prompt: ImagePrompt, characters: int) -> int:
        """How many tokens after the image it takes to reach a place in the prompt's text."""
        whole = self._tokenised(prompt)
        cut = self._tokenised(prompt._replace(text=prompt.text[:characters]))
        shared = next(i for i, token in enumerate(cut.tokens) if token != whole.tokens[i])
        return max(shared - whole.image_start - self._side**2, 0)

    def _mask(
        self, tree: TokenTree, prompts: Sequence[ImagePrompt], nodes: Sequence[_PromptNodes]
    ) -> Array:
        """The tree's own mask, in which a prompt about a strip sees no more of the image."""
        mask = tree.mask()
        for prompt, own in zip(prompts, nodes, strict=True):
            if prompt.strip:
                outside = np.compress(self._outside_strip(prompt.strip), own.image)
                text = [*own.text, *(node for reply in own.replies for node in reply)]
                mask[np.ix_(np.array(text), outside)] = False
        return mask

    def _embeddings(
        self, tree: TokenTree, images: Sequence[Array], image_nodes: dict[int, list[int]]
    ) -> Tensor:
        x: Tensor = self._embed[[key.token for key in tree.keys]].float()
        seen = self._see_all([images[number] for number in image_nodes])
        for nodes, vision_tokens in zip(image_nodes.values(), seen, strict=True):
            x[nodes] = vision_tokens.float()
        return x

    def _see_all(self, images: Sequence[Array]) -> list[Tensor]:
        """Two images get half of the cores each, which then wait less for one another."""
        threads = torch.get_num_threads()
        shares_out_itself = self.precision == "int7" or self._device.type != "cpu"
        if len(images) != 2 or threads % 2 or shares_out_itself:
            return list(map(self._see_cached, images))
        try:
            return list(_two_workers(threads).map(torch.inference_mode()(self._see_cached), images))
        finally:
            torch.set_num_threads(threads)  # Threads that start later take the last count set.

    def _see_cached(self, image: Array) -> Tensor:
        # The number of threads can change the rounding, and a hit must change nothing.
        key = (image_key(image), torch.get_num_threads())
        tokens = self.vision_cache.get(key)
        if tokens is None:
            tokens = self._see(image)
            self.vision_cache.put(key, tokens)
        return tokens

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self._device)

    def _outside_strip(self, strip: tuple[float, float]) -> Array:
        """For each image token, whether it lies wholly outside a strip."""
        left = np.arange(self._side**2) % self._side / self._side
        return np.asarray((left + 1 / self._side <= strip[0]) | (left >= strip[1]))


@functools.cache
def _two_workers(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(threads // 2,))
