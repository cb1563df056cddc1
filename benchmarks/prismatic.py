"""Prismatic's tuned step against four plain passes, in bfloat16, with random weights.

The widths are the real ones. The argument is the share of the real depth, such as 0.25. The plain
side is transformers' own DINOv2, SigLIP and Llama, each cut where Prismatic stops reading it.
"""

import math
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers as hf

from cr_ros.eqa.perception.scorer import PaperScorer
from cr_ros.models.fast import prismatic
from cr_ros.models.prismatic_files import Files
from cr_ros.question import Question
from cr_ros.settings import ScorerSettings

TINY = Path(__file__).parents[1] / "test/prismatic_tiny"
DINO, SIGLIP, LLAMA = (math.ceil(depth * float(sys.argv[1])) for depth in (23, 26, 32))
torch.set_default_dtype(torch.bfloat16)
torch.set_grad_enabled(False)
NOISE = torch.randn(4096 * 11008) / 50


def noise(*shape):
    return NOISE[: math.prod(shape)].view(shape).clone()


def filled(kind, config):
    with torch.device("meta"):
        model = kind(config)
    model = model.to_empty(device="cpu").eval()
    for parameter in model.parameters():
        parameter.data = noise(*parameter.shape)
    for buffer in model.buffers():
        buffer.zero_()
    return model


def linear(name, *shape):
    return {f"{name}.weight": noise(*shape), f"{name}.bias": noise(shape[0])}


def timm(width, hidden, depth):
    weights = linear("patch_embed.proj", width, 3, 14, 14) | {"pos_embed": noise(1, 729, width)}
    shapes = {"norm1": [width], "norm2": [width], "attn.qkv": [3 * width, width]}
    shapes |= {"attn.proj": [width] * 2, "mlp.fc1": [hidden, width], "mlp.fc2": [width, hidden]}
    for n in range(depth + 1):
        for name, shape in shapes.items():
            weights |= linear(f"blocks.{n}.{name}", *shape)
    return weights


shared = {"patch_size": 14, "image_size": 378, "num_attention_heads": 16}
dino = hf.Dinov2WithRegistersConfig(hidden_size=1024, num_hidden_layers=DINO, **shared)
siglip = hf.SiglipVisionConfig(
    hidden_size=1152,
    intermediate_size=4304,
    num_hidden_layers=SIGLIP,
    vision_use_head=False,
    **shared,
)
eyes = filled(hf.Dinov2WithRegistersModel, dino), filled(hf.SiglipVisionModel, siglip)
config = hf.LlamaConfig(num_hidden_layers=LLAMA, vocab_size=64)
llama, widths = filled(hf.LlamaForCausalLM, config), (2176, 8704, 4096, 4096)
projector = {}
for n in range(3):
    projector |= linear(f"projector.{2 * n}", widths[n + 1], widths[n])

with tempfile.TemporaryDirectory() as scratch:
    config.save_pretrained(scratch)
    hf.AutoTokenizer.from_pretrained(TINY / "llm").save_pretrained(scratch)
    files = Files(Path("run"), Path(scratch), Path("dino"), Path("siglip"))
    prismatic._read = {
        files.dino: timm(1024, 4096, DINO),
        files.siglip: timm(1152, 4304, SIGLIP),
        files.checkpoint: {"model": {"projector": projector, "llm_backbone": llama.state_dict()}},
    }.get
    torch.set_default_dtype(torch.float32)
    tuned = prismatic.Prismatic(files, "random", "random", "cpu", "bfloat16")


class Plain:
    name = revision = precision = "plain"

    def probabilities(self, images, prompts):
        return [self._ask(prompt) for prompt in prompts]

    def _ask(self, prompt):
        tokens, _, choices = tuned._tokenise(prompt)
        x = torch.cat([eye(noise(1, 3, 378, 378)).last_hidden_state[:, -729:] for eye in eyes], 2)
        for n in (0, 2, 4):
            x = torch.nn.functional.linear(
                x, *(projector[f"projector.{n}.{k}"] for k in ("weight", "bias"))
            )
            x = torch.nn.functional.gelu(x) if n < 4 else x
        embedded = llama.model.embed_tokens(torch.tensor([tokens]))
        embedded[:, 1:730] = x
        return (
            llama(inputs_embeds=embedded, use_cache=False)
            .logits[0, -1, choices]
            .double()
            .softmax(0)
            .numpy()
        )


def step_s(vlm):
    """The paper's four prompts, on the view and on its lettered copy."""
    question = Question("Which rug is in there?", ("Dark blue", "Black", "Gray", "White"))
    scorer = PaperScorer(vlm, ScorerSettings(directions="letters", rotations=1))
    tuned.forget_images()  # A robot's views are all new.
    began = time.perf_counter()
    scorer.for_question(question).score(
        np.zeros((480, 640, 3), np.uint8), np.array([[99, 300], [400, 300]])
    )
    return time.perf_counter() - began


fast, slow = (min(step_s(vlm) for _ in range(2)) for vlm in (tuned, Plain()))
print(f"{LLAMA} of 32 layers: {fast:.2f} s against {slow:.2f} s, {slow / fast:.2f}x")
