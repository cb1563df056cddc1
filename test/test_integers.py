"""The integer kernels, against plain integer and float arithmetic."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from cr_ros.errors import UserError
from cr_ros.models import load
from cr_ros.models.checkpoints import SpentWeights
from cr_ros.models.fast import int7, int7_kernels, int8, vnni

seeds = st.integers(0, 2**32)
widths = st.sampled_from([1, 20, 64, 72, 448, 512, 960, 2560])


def normal(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def relative_error(found, wanted):
    return float((found - wanted).norm() / wanted.norm())


def hard_rows(seed, count, width):
    """Ordinary rows, zeros, and rows that the rotation turns into nothing but extremes."""
    rows = normal(seed, count, width)
    rows[1::3] = torch.eye(width)[seed % width] * 1e4
    rows[2::6] = 0
    return rows.numpy()


@settings(max_examples=40)
@given(seeds, st.integers(1, 110), widths, st.integers(1, 40))
def test_both_ways_of_summing_give_the_exact_sums(seed, rows, width, columns):
    # With one seed, some inputs are parallel to weights, which is where 16 bits could overflow.
    x = hard_rows(seed, rows, width)
    weights, _ = int7_kernels.round_weights(hard_rows(seed, columns, width))
    rounded, _ = int7.round_inputs(x, 1)
    inputs = rounded.reshape(rows, -1).astype(int) - vnni.ZERO
    wanted = inputs @ weights.reshape(columns, -1).T.astype(int)
    for sums in (int7.Avx2Sums, int7.OnednnSums):
        totals, _ = sums(weights)(x)
        assert np.array_equal(totals[:rows, :columns], wanted), sums


@settings(max_examples=40)
@given(seeds, st.integers(1, 60), st.sampled_from([1, 25, 64, 8192]), st.integers(1, 40))
def test_int8_sums_are_exact_at_the_extremes_without_vnni(seed, rows, width, columns):
    inputs = (normal(seed, rows, width) * 200).clamp(-127, 127).long()
    weights = (normal(seed, columns, width) * 200).clamp(-127, 127).long()
    product = int8.Avx2Weights(weights.char(), torch.ones(columns))
    assert torch.equal(product((inputs + vnni.ZERO).byte()), (inputs @ weights.T).float())


@settings(max_examples=20)
@given(seeds, widths.filter(lambda width: width > 1), st.booleans())
def test_a_layer_is_near_float32_though_one_channel_is_huge(seed, width, gelu):
    x = normal(seed, 30, width)
    x[:, seed % width] *= 30
    weight = normal(seed + 1, 50, width) / width**0.5
    bias = normal(seed + 2, 50)
    wanted = functional.linear(x, weight, bias)
    if gelu:
        wanted = functional.gelu(wanted, approximate="tanh")
    assert relative_error(int7.Int7Linear(weight, bias, gelu)(x), wanted) < 0.04


@pytest.mark.parametrize(("tokens", "size"), [(1, 64), (64, 64), (196, 64), (729, 72), (1024, 64)])
def test_attention_is_near_float32_though_keys_and_values_share_an_offset(tokens, size):
    q, k, v = normal(tokens, 3, 2, tokens, size)
    wanted = functional.scaled_dot_product_attention(q, k, v).transpose(0, 1).flatten(1)
    assert relative_error(int7.attend(q, k + 20, v + 5) - 5, wanted) < 0.04


def test_a_result_depends_on_neither_the_other_rows_nor_the_threads():
    layer = int7.Int7Linear(normal(0, 800, 768), normal(1, 800), gelu=True)
    x = normal(2, 1000, 768)
    heads = normal(3, 3, 4, 100, 64)
    before = torch.get_num_threads()
    results = []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads)
            results.append((layer(x), int7.attend(*heads)))
    finally:
        torch.set_num_threads(before)
    assert all(map(torch.equal, *results))
    assert torch.equal(layer(x[7:8]), results[0][0][7:8])


def test_integers_are_the_default_only_where_they_can_run(monkeypatch):
    assert load.placement("cpu", "auto", "int7") == ("cpu", "int7")
    with pytest.raises(UserError, match="only SmolVLM's kind"):
        load.placement("cpu", "int7")
    monkeypatch.setattr(load, "_processor_has", lambda _: False)
    assert load.placement("cpu", "auto", "int7") == ("cpu", "float32")
    with pytest.raises(UserError, match="needs an x86 processor with AVX2"):
        load.placement("cpu", "int7", "int7")


def test_a_spent_weight_is_let_go_but_not_its_neighbours_nor_one_that_is_shared():
    storage = torch.ones(3, 100, 100)
    model = torch.nn.ParameterList([storage[0], storage[1], storage[2], storage[2]])
    spent = SpentWeights(model)
    spent.release(storage[1])
    spent.release(storage[2])
    assert storage[0].all() and storage[2].all()
    assert storage[1].mean() < 0.25  # Memory that no file backs comes back empty.
