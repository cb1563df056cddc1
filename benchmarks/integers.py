"""Our integer products beside torchao's, on a real model's weights and inputs.

Needs `pip install --no-deps torchao`.
"""

import copy
import time

import torch
import transformers
from tables import row
from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

from cr_ros.models.fast.int8 import Int8Linear
from cr_ros.models.fast.layers import Arithmetic
from cr_ros.models.load import locate
from cr_ros.settings import LOCAL_INTERPRETER
from cr_ros.share import data_folder

TOKENS = 128
BLOCKS = (4, 16, 28)


def layers_and_inputs():
    folder = locate(LOCAL_INTERPRETER)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    text = (data_folder() / "questions_mediq.txt").read_text()
    tokens = transformers.AutoTokenizer.from_pretrained(folder).encode(text)[:TOKENS]
    inputs = {}
    for block in BLOCKS:
        for layer in model.model.layers[block].modules():
            if isinstance(layer, torch.nn.Linear):
                layer.register_forward_pre_hook(lambda own, x: inputs.update({own: x[0][0]}))
    model(torch.tensor([tokens]))
    for layer, x in inputs.items():
        plain = torch.nn.Linear(layer.in_features, layer.out_features, bias=False)
        plain.weight = layer.weight
        yield plain, x


def by_torchao(layer):
    model = torch.nn.Sequential(layer)
    quantize_(model, Int8DynamicActivationInt8WeightConfig())
    return model


def fastest(product, x):
    seconds = []
    for _ in range(4):
        started = time.process_time()
        product(x)
        seconds.append(time.process_time() - started)
    return min(seconds)


@torch.no_grad()
def main():
    ways = {
        "Our float32": Arithmetic("cpu", "float32").linear,
        "torchao's int8": by_torchao,
        "Our int8": Int8Linear,
        "Our int7": Arithmetic("cpu", "int7").linear,
    }
    cases = list(layers_and_inputs())
    row("Products", "Milliseconds", "Mean error, percent", "Largest")
    for name, convert in ways.items():
        seconds = 0
        errors = []
        for layer, x in cases:
            product = convert(copy.deepcopy(layer))
            wanted = layer(x)
            errors.append(float(((product(x) - wanted).norm(dim=1) / wanted.norm(dim=1)).mean()))
            seconds += fastest(product, x)
        mean = sum(errors) / len(errors)
        row(name, f"{1000 * seconds:.0f}", f"{100 * mean:.1f}", f"{100 * max(errors):.1f}")


if __name__ == "__main__":
    main()
