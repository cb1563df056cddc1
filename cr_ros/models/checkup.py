"""Whether the installed packages can run models, found without reading any weights."""

import pkgutil
import sys
import traceback
from pathlib import Path

from cr_ros.errors import UserError, first_line

REINSTALL = "activate the venv, or install the requirements as docs/install.md says"
# `import transformers` loads next to nothing. These bring in scipy and whatever else it finds.
_CODE = (
    "transformers:AutoProcessor",
    "transformers:Idefics3ForConditionalGeneration",
    "transformers:LlamaForCausalLM",
    "transformers:SiglipModel",
    "cr_ros.models.image_text",
    "cr_ros.models.language",
)


def check() -> str:
    """How models will run. If they can't, the error names the package at fault."""
    try:
        for name in _CODE:
            pkgutil.resolve_name(name)
        _try_chat_template()
        return _try_torch()
    except Exception as error:  # A package built for another numpy may raise anything.
        raise UserError(_explain(error)) from error


def _try_chat_template() -> None:
    """transformers checks its template engine only on first use."""
    import transformers

    tokenizer = transformers.ByT5Tokenizer()  # It needs no files.
    turn = {"role": "user", "content": "Hello"}
    tokenizer.apply_chat_template([turn], chat_template="{{ messages[0].content }}")


def _try_torch() -> str:
    import torch

    from cr_ros.models.fast import layers
    from cr_ros.models.load import placement

    device, precision = placement("auto", "auto", integer="int7")
    # A vendor's torch may have been built for another GPU, or another numpy.
    torch.ones(2, device=device).sum().cpu().numpy()
    like = layers.Arithmetic(device, precision).like
    report = f"torch {torch.__version__} on {device}, in {precision}"
    if device != "cpu" or layers.onednn_works(like.dtype):
        return report
    return f"{report}, with slower operators in place of oneDNN's"


def _explain(error: Exception) -> str:
    while isinstance(error.__cause__, Exception):
        error = error.__cause__
    problem = first_line(error)
    package = _failing_package(error)
    if package and not package.is_relative_to(sys.prefix):
        return (
            f"{package.name} in {package.parent} does not work with this environment's packages "
            f"({problem}); run: pip install -r requirements-apt-ros.txt"
        )
    place = f"{package.name}: " if package else ""
    return f"{place}{problem}; {REINSTALL}"


def _failing_package(error: Exception) -> Path | None:
    """The folder of the last installed package that the error passed through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        for folder in Path(frame.filename).parents:
            is_installed = folder.parent.name in ("site-packages", "dist-packages")
            # numpy only refuses what an older package asks of it, and cr_ros only imports.
            if is_installed and folder.name not in ("numpy", "cr_ros"):
                return folder
    return None
