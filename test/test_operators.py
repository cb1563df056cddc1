"""A vendor's torch may lack the private operators. The public ones must give the same results."""

import contextlib
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn import functional

from cr_ros.models import load
from cr_ros.models.fast import int8, lanczos, layers, vnni

PRIVATE = {
    "mkldnn": ("_linear_pointwise", "_reorder_linear_weight"),
    "onednn": ("qlinear_pointwise", "qlinear_prepack"),
}
PROBES = (layers.onednn_works, vnni.works, lanczos.torch_works)


def forget_probes():
    for probe in PROBES:
        probe.cache_clear()


def failing(_):
    def operator(*arguments):
        raise RuntimeError("could not create a primitive descriptor")

    return operator


def wrong(real):
    def operator(*arguments):
        result = real(*arguments)
        is_product = result.is_floating_point() and not result.is_mkldnn
        return result + 1 if is_product else result

    return operator


@pytest.fixture(params=["missing", "failing", "wrong"])
def vendors_torch(request):
    """A context in which the private operators have one kind of fault."""

    @contextlib.contextmanager
    def context():
        with pytest.MonkeyPatch.context() as patch:
            for library, names in PRIVATE.items():
                if request.param == "missing":
                    patch.setattr(torch.ops, library, object(), raising=False)
                    continue
                fault = failing if request.param == "failing" else wrong
                operators = getattr(torch.ops, library)
                for name in names:
                    patch.setattr(operators, name, fault(getattr(operators, name)))
            forget_probes()
            yield

    yield context
    forget_probes()


def seeded_layer(inputs, outputs):
    torch.manual_seed(inputs * outputs)
    return torch.nn.Linear(inputs, outputs)


@torch.inference_mode()
def encoded(dtype):
    def linear(inputs, outputs, gelu=""):
        return layers.Linear(seeded_layer(inputs, outputs).to(dtype), gelu=gelu)

    block = layers.EncoderLayer(
        heads=4,
        norms=(torch.nn.LayerNorm(64), torch.nn.LayerNorm(64)),
        attention=(linear(64, 192), linear(64, 64)),
        mlp=(linear(64, 256, "tanh"), linear(256, 64)),
    )
    return block(torch.randn(50, 64))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_a_block_is_the_same_on_public_operators(vendors_torch, dtype, tolerance):
    wanted = encoded(dtype)
    with vendors_torch():
        assert torch.allclose(encoded(dtype), wanted, atol=tolerance)
        assert not layers.onednn_works(dtype)


@pytest.mark.parametrize("width", [24, 960, 8192])
def test_int8_is_the_same_on_our_own_kernel(vendors_torch, width):
    layer = seeded_layer(width, 70)
    x = torch.randn(5, width)
    x[1, 3] = 300
    wanted = int8.Int8Linear(layer)(x)
    with vendors_torch():
        assert torch.allclose(int8.Int8Linear(layer)(x), wanted, atol=1e-5)
        assert not vnni.works()


@pytest.mark.parametrize("size", [(1536, 2048), (512, 512), (7, 3)])
def test_pillow_resizes_where_torch_has_no_lanczos(size, monkeypatch, request):
    pixels = np.random.default_rng(0).integers(256, size=(3, 480, 640), dtype=np.uint8)
    image = torch.tensor(pixels)
    wanted = lanczos.resize(image, size)

    def older(*arguments, mode, **options):
        raise ValueError(f"Anti-alias option is restricted to bilinear and bicubic, not {mode}")

    monkeypatch.setattr(functional, "interpolate", older)
    request.addfinalizer(forget_probes)
    forget_probes()
    found = lanczos.resize(image, size)
    assert found.shape == (3, *size)
    assert (found.int() - wanted.int()).abs().max() <= 2


@pytest.mark.skipif(
    torch.__version__ < "2.13" or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="the fast operators may be absent here",
)
def test_a_recent_torch_on_x86_keeps_the_fast_operators():
    """Or an upgrade could halve the speed with no test failing."""
    assert layers.onednn_works(torch.float32)
    assert vnni.works() == any(map(load._processor_has, ("avx_vnni", "avx512_vnni")))
    assert lanczos.torch_works()


def test_probing_leaves_the_random_state_alone():
    forget_probes()
    before = torch.get_rng_state()
    layers.onednn_works(torch.float32)
    vnni.works()
    lanczos.torch_works()
    assert torch.equal(torch.get_rng_state(), before)


def test_bfloat16_runs_on_a_processor_that_lacks_it():
    code = (
        "import torch; from cr_ros.models.fast.layers import Linear;"
        "Linear(torch.nn.Linear(64, 64).bfloat16())(torch.ones(4, 64))"
    )
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
