"""SmolVLM on other engines, as their users would run it: one call for each prompt.

ONNX Runtime and OpenVINO get the two graphs that Optimum would give them. Needs
`pip install --no-deps onnx ml_dtypes onnxruntime openvino`; run it under scripts/isolated, since
both report usage.
"""

import contextlib
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

from cr_ros.models.load import locate
from cr_ros.models.server import ServerVlm
from cr_ros.models.transformers_vlm import Chat
from cr_ros.settings import ScorerSettings

sys.path.append(str(Path(__file__).parents[1] / "test"))
import llama_cpp


class _Vision(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.eye, self.connector = model.model.vision_model, model.model.connector

    def forward(self, pixels):
        embeddings = self.eye.embeddings
        x = embeddings.patch_embedding(pixels).flatten(2).transpose(1, 2)
        x = x + embeddings.position_embedding.weight
        for layer in self.eye.encoder.layers:
            x = layer(x, None)
        return self.connector(self.eye.post_layernorm(x))


class _Language(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.llama, self.head = model.model.text_model, model.lm_head

    def forward(self, x, positions, mask):
        rotation = self.llama.rotary_emb(x, positions)
        for layer in self.llama.layers:
            x = layer(x, attention_mask=mask, position_embeddings=rotation)
        return self.head(self.llama.norm(x[:, -1]))


def _causal(length):
    mask = np.triu(np.full((1, 1, length, length), -1e4, np.float32), 1)
    return {"positions": np.arange(length)[None], "mask": mask}


class Exported:
    def __init__(self, name, folder):
        model = transformers.AutoModelForImageTextToText.from_pretrained(
            locate(name), dtype=torch.float32
        )
        processor = transformers.AutoProcessor.from_pretrained(
            locate(name), do_image_splitting=False
        )
        self.chat, self.image_token = Chat(processor), model.config.image_token_id
        self.table = model.model.text_model.embed_tokens.weight.detach().numpy()
        self.files = [str(folder / "vision.onnx"), str(folder / "language.onnx")]
        side = model.config.vision_config.image_size
        words = {"x": self.table[None, :100], **_causal(100)}
        axes = {"x": {1: "n"}, "positions": {1: "n"}, "mask": {2: "n", 3: "n"}}
        graphs = (
            (_Vision(model), {"pixels": np.zeros((1, 3, side, side), np.float32)}, None),
            (_Language(model), words, axes),
        )
        for file, (graph, inputs, varying) in zip(self.files, graphs, strict=True):
            example = tuple(map(torch.tensor, inputs.values()))
            names = {"input_names": list(inputs), "dynamic_axes": varying}
            with torch.no_grad():
                torch.onnx.export(graph.eval(), example, file, dynamo=False, **names)


class Engine:
    def __init__(self, exported, compile_graph):
        self._exported = exported
        self._see, self._read = map(compile_graph, exported.files)

    def probabilities(self, images, prompts):
        return [self._ask(images[prompt.image], prompt) for prompt in prompts]

    def _ask(self, image, prompt):
        model, chat = self._exported, self._exported.chat
        inputs = chat.processor(text=chat.text(prompt), images=[image], return_tensors="np")
        tokens = inputs["input_ids"]
        x = model.table[tokens]
        x[tokens == model.image_token] = self._see({"pixels": inputs["pixel_values"][0]})[0][0]
        logits = self._read({"x": x, **_causal(tokens.size)})[0][0]
        logits = logits[[token for (token,) in chat.choice_tokens(prompt)]]
        return torch.tensor(logits).double().softmax(0).numpy()


@contextlib.contextmanager
def engines(name, folder, threads, with_llama_cpp):
    import onnxruntime
    import openvino

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")

    def on_onnx_runtime(file):
        session = onnxruntime.InferenceSession(file, options)
        return lambda inputs: session.run(None, inputs)

    def on_openvino(file):
        return openvino.Core().compile_model(file, "CPU", {"INFERENCE_NUM_THREADS": threads})

    exported = Exported(name, folder)
    both = {
        "ONNX Runtime, float32": Engine(exported, on_onnx_runtime),
        "OpenVINO, its own choice": Engine(exported, on_openvino),
    }
    if not with_llama_cpp:
        yield both
        return
    # With one slot and no cache of earlier steps, it reuses an image only from prompt to prompt.
    with llama_cpp.serving(
        name, folder, "-np", "1", "--cache-ram", "0", threads=threads
    ) as address:
        server = ServerVlm(ScorerSettings(server=address, top_logprobs=100, server_timeout_s=600))
        yield both | {"llama.cpp, float32": _OneByOne(server)}


class _OneByOne:
    def __init__(self, server):
        self._server = server

    def probabilities(self, images, prompts):
        return [self._server.probabilities(images, [prompt])[0] for prompt in prompts]
