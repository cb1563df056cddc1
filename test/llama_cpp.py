"""A real llama.cpp server on loopback, with a SmolLM or SmolVLM checkpoint written out as GGUF."""

import contextlib
import json
import socket
import subprocess
import time
from pathlib import Path

import gguf
import httpx2
import transformers
from safetensors.torch import load_file

from cr_ros.models.load import locate

SERVER = Path(__file__).parents[1] / ".venv/llama.cpp/bin/llama-server"


def _finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add(writer, names, key, tensor):
    name = names.get_name(key, try_suffixes=(".weight", ".bias"))
    # conda-forge's build has no AVX, and takes three times as long in float16.
    writer.add_tensor(name, tensor.float().numpy())


def _write_language(folder, config, weights, path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer.convert_ids_to_tokens(list(range(config.vocab_size)))
    added = tokenizer.get_added_vocab()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if t in added else kinds.NORMAL for t in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, tensor in weights.items():
        if "q_proj" in key or "k_proj" in key:  # llama.cpp rotates neighbours, and not halves.
            halves = tensor.view(-1, 2, config.head_dim // 2, config.hidden_size)
            tensor = halves.transpose(1, 2).reshape(tensor.shape)
        _add(writer, names, key.replace("text_model.", ""), tensor)
    _finish(writer)


def _write_vision(folder, config, weights, path):
    writer, vision = gguf.GGUFWriter(path, "clip"), config.vision_config
    pixels = json.loads((folder / "preprocessor_config.json").read_text())
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_projection_dim(config.text_config.hidden_size)
    writer.add_vision_image_size(vision.image_size)
    writer.add_vision_patch_size(vision.patch_size)
    writer.add_vision_embedding_length(vision.hidden_size)
    writer.add_vision_feed_forward_length(vision.intermediate_size)
    writer.add_vision_block_count(vision.num_hidden_layers)
    writer.add_vision_head_count(vision.num_attention_heads)
    writer.add_vision_attention_layernorm_eps(vision.layer_norm_eps)
    writer.add_vision_projector_scale_factor(config.scale_factor)
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_mean(pixels["image_mean"])
    writer.add_vision_image_std(pixels["image_std"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, vision.num_hidden_layers)
    for key, tensor in weights.items():
        _add(writer, names, key, tensor)
    _finish(writer)


@contextlib.contextmanager
def serving(model, scratch, *options, threads=1):
    """Gives the server's address."""
    folder = locate(model)
    config = transformers.AutoConfig.from_pretrained(folder)
    weights = load_file(folder / "model.safetensors")
    seeing = {k: weights.pop(k) for k in list(weights) if "vision" in k or "connector" in k}
    _write_language(folder, config.get_text_config(), weights, scratch / "model.gguf")
    if seeing:
        _write_vision(folder, config, seeing, scratch / "vision.gguf")
        options += ("--mmproj", scratch / "vision.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = [
        SERVER,
        "-m",
        scratch / "model.gguf",
        "--port",
        str(port),
        "--alias",
        "served",
        "--flash-attn",
        "off",
        *options,
    ]
    with (scratch / "log").open("w") as log:
        process = subprocess.Popen(
            [*words, "--host", "127.0.0.1", "-t", str(threads)], stdout=log, stderr=log
        )
    try:
        while not _healthy(port):
            assert process.poll() is None, (scratch / "log").read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def _healthy(port):
    with contextlib.suppress(httpx2.HTTPError):
        return httpx2.get(f"http://127.0.0.1:{port}/health").is_success
