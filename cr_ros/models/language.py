"""Loads a language model, and picks its precision and code path."""

import gc
from typing import Any

import torch
import transformers
from torch import Tensor

from cr_ros.errors import UserError
from cr_ros.models import transformers_llm
from cr_ros.models.chat import LocalLlm
from cr_ros.models.checkpoints import SpentWeights
from cr_ros.models.fast import llm_runner
from cr_ros.models.fast.int8 import Int8Linear
from cr_ros.models.fast.layers import Arithmetic, Product
from cr_ros.models.load import Source, loading


class _Prepacked(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear, precision: str) -> None:
        super().__init__()
        self.weight = None  # T5 looks for the attribute.
        self._width = layer.out_features
        self._product: Product
        if precision == "int8":
            self._product = Int8Linear(layer)
        else:
            self._product = Arithmetic("cpu", precision).linear(_unshared(layer))

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        y = self._product(rows).float() if len(rows) else rows.new_empty(0)
        return y.reshape(*x.shape[:-1], self._width)


def _unshared(layer: torch.nn.Linear) -> torch.nn.Linear:
    """The head may share its weights with the embeddings, which must stay as they are."""
    layer.weight = torch.nn.Parameter(layer.weight.data)
    return layer


def _prepack(module: torch.nn.Module, precision: str, spent: SpentWeights) -> None:
    for name, child in list(module.named_children()):
        if isinstance(child, torch.nn.Linear):
            weight = child.weight.data
            setattr(module, name, _Prepacked(child, precision))
            spent.release(weight)
        else:
            _prepack(child, precision, spent)


def _copy_the_rest(model: Any) -> None:
    """So that the checkpoint's map is let go. The table of tokens is widened only as it is read."""
    table = model.get_input_embeddings()
    is_plain = type(table) is torch.nn.Embedding and not model.config.is_encoder_decoder
    for parameter in model.parameters():
        dtype = parameter.dtype if is_plain and parameter is table.weight else torch.float32
        parameter.data = parameter.data.to(dtype, copy=True)
    table.register_forward_hook(lambda _module, _tokens, rows: rows.float())


def load(source: Source, tuned: bool = True) -> LocalLlm:
    with loading(source.name, "a language model"):
        config = transformers.AutoConfig.from_pretrained(source.folder)
        tokenizer = transformers.AutoTokenizer.from_pretrained(source.folder)
        seq2seq = config.is_encoder_decoder
        if not (seq2seq or tokenizer.chat_template):
            raise UserError(f"'{source.name}' has no chat template; use its Instruct version")
        kind = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
        prepack = source.device == "cpu" and (tuned or source.precision.startswith("int"))
        dtype = "auto" if prepack else source.precision
        model: Any = kind.from_pretrained(source.folder, dtype=dtype)
    if prepack:
        _prepack(model, source.precision, SpentWeights(model))
        _copy_the_rest(model)
        gc.collect()
    model.to(source.device)
    runner = _runner(model, config, source.precision, tuned)
    return LocalLlm(runner.predictor, model, tokenizer, source)


def _runner(
    model: Any, config: Any, precision: str, tuned: bool
) -> llm_runner.TreeRunner | transformers_llm.Causal:
    if tuned and llm_runner.supports(config):
        cache_dtype = torch.float32 if precision == "float32" else torch.bfloat16
        return llm_runner.TreeRunner(model, cache_dtype)
    if config.is_encoder_decoder:
        return transformers_llm.EncoderDecoder(model)
    return transformers_llm.Causal(model)
