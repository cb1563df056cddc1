"""Finds a model by name or folder, and picks the device, the precision and the code path."""

import contextlib
import gc
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cr_ros.errors import UserError, first_line
from cr_ros.models import hub, prismatic_files
from cr_ros.models.llm import Llm
from cr_ros.models.vlm import ImageText, Vlm
from cr_ros.settings import ModelSettings

_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.safetensors"]


def _snapshot(name: str, offline: bool) -> Path:
    hub.prepare()
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    folder = snapshot_download(
        repository, revision=revision or None, allow_patterns=_FILES, local_files_only=offline
    )
    if not any(Path(folder).glob("*.safetensors")):
        raise FileNotFoundError("it has no safetensors weights")
    return Path(folder)


def cached(name: str) -> Path | None:
    try:
        return Path(name) if Path(name).is_dir() else _snapshot(name, offline=True)
    except (OSError, ValueError):
        return None


def locate(name: str) -> Path:
    """A model's folder. The hub is asked only if the cache doesn't have it."""
    try:
        return cached(name) or _snapshot(name, offline=False)
    except Exception as error:
        raise UserError(
            f"unknown model '{name}': not a folder, and the Hugging Face hub did not give it "
            f"({first_line(error)})"
        ) from error


def _revision(folder: Path) -> str:
    return fingerprint(sorted(path for pattern in _FILES for path in folder.glob(pattern)))


def fingerprint(files: Iterable[Path]) -> str:
    """A digest of weights and settings, which is the same wherever they came from."""
    digest = hashlib.sha256()
    for path in files:
        blob = path.resolve()
        # The hub's cache names large files by their SHA-256.
        if blob.parent.name == "blobs" and len(blob.name) == 64:
            digest.update(bytes.fromhex(blob.name))
        else:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


class Source(NamedTuple):
    """A model's files, and how it is to run."""

    name: str
    folder: Path
    revision: str
    device: str
    precision: str


def find(name: str, device: str = "auto", precision: str = "auto", integer: str = "") -> Source:
    folder = locate(name)
    device, precision = placement(device, precision, integer)
    return Source(name.partition("@")[0], folder, _revision(folder), device, precision)


def placement(device: str, precision: str, integer: str = "") -> tuple[str, str]:
    """The device and the precision, with `auto` decided.

    `integer` is what `auto` means on an x86 processor, if the model can run in integers at all.
    """
    import torch

    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda" and not torch.cuda.is_available():
        raise UserError("device 'cuda' was asked for, but torch finds no GPU")
    has_integers = device == "cpu" and _processor_has("avx2")
    if precision.startswith("int") and not has_integers:
        raise UserError(f"{precision} needs an x86 processor with AVX2, and device 'cpu'")
    if precision.startswith("int") and not integer:
        raise UserError(f"of the vision-language models, only SmolVLM's kind runs in {precision}")
    if precision != "auto":
        return device, precision
    if integer and has_integers:
        return device, integer
    if device == "cuda":
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bfloat16 = _processor_has("avx512_bf16")
    return device, "bfloat16" if has_bfloat16 else "float32"


def _processor_has(flag: str) -> bool:
    """Linux is asked, since torch's own functions for this are private, and differ by version."""
    try:
        return flag in Path("/proc/cpuinfo").read_text().split()
    except OSError:
        return False


@contextlib.contextmanager
def loading(name: str, kind: str) -> Iterator[None]:
    """Keeps transformers quiet, and its complaints to a line."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, ImportError) as error:
        raise UserError(f"'{name}' does not load as {kind}: {first_line(error)}") from error


@contextlib.contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Looking for garbage would take a fifth of the time that the imports do."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_garbage_collection()
def load_llm(settings: ModelSettings, tuned: bool = True, integer: str = "int8") -> Llm:
    if settings.server:
        from cr_ros.models.server import ServerLlm

        return ServerLlm(settings)
    source = find(settings.model, settings.device, settings.precision, integer)
    from cr_ros.models import language

    return language.load(source, tuned)


@_without_garbage_collection()
def load_vlm(name: str, device: str = "auto", precision: str = "auto", tuned: bool = True) -> Vlm:
    if prismatic_files.is_prismatic(name):
        return _load_prismatic(name, device, precision)
    return _load_transformers_vlm(name, device, precision, tuned)


@_without_garbage_collection()
def load_image_text(name: str, device: str = "auto", precision: str = "auto") -> ImageText:
    from cr_ros.models.image_text import Siglip

    return Siglip(name, device, precision)


def _load_prismatic(name: str, device: str, precision: str) -> Vlm:
    files = prismatic_files.gather(name)
    from cr_ros.models.fast.prismatic import Prismatic

    device, precision = placement(device, precision)
    with loading(name, "a Prismatic model"):
        return Prismatic(files, name, fingerprint(files.all()), device, precision)


def _load_transformers_vlm(name: str, device: str, precision: str, tuned: bool) -> Vlm:
    folder = locate(name)
    import transformers

    from cr_ros.models.fast import smolvlm
    from cr_ros.models.transformers_vlm import PlainVlm

    with loading(name, "a vision-language model"):
        # One tile per image: SmolVLM's default of 13 takes 13 times as long.
        processor = transformers.AutoProcessor.from_pretrained(folder, do_image_splitting=False)
        config = transformers.AutoConfig.from_pretrained(folder)
        tuned = tuned and smolvlm.supports(config, processor)
        source = find(name, device, precision, "int7" if tuned else "")
        model = transformers.AutoModelForImageTextToText.from_pretrained(
            folder, dtype="auto" if tuned else source.precision
        )
    if not tuned:
        return PlainVlm(model.to(source.device), processor, source.name, source.revision)
    vlm = smolvlm.SmolVlm(model, processor, source)
    del model
    gc.collect()  # The model has reference cycles, and holds the checkpoint in memory.
    return vlm
