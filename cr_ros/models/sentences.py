"""Sentences as unit vectors, by mean pooling, as sentence-transformers' models are trained."""

from collections.abc import Sequence

import numpy as np
import torch
import transformers

from cr_ros.geometry import Array
from cr_ros.models.load import find, loading


class Encoder:
    def __init__(self, name: str) -> None:
        source = find(name, "cpu", "float32")
        with loading(name, "a sentence encoder"):
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(source.folder)
            self._model = transformers.AutoModel.from_pretrained(source.folder, dtype="float32")
        self.revision = source.revision

    @torch.inference_mode()
    def encode(self, sentences: Sequence[str]) -> Array:
        inputs = self._tokenizer(
            list(sentences), padding=True, truncation=True, return_tensors="pt"
        )
        states = self._model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
        return np.asarray(torch.nn.functional.normalize(states.sum(1)))
