"""Language models on this machine: every fast path against transformers' own forward pass."""

import functools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import torch
import transformers
from conftest import SMALL, SMALL_T5
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from cr_ros.errors import UserError
from cr_ros.models.batching import merged, side_by_side
from cr_ros.models.fast import decoding, llm_runner
from cr_ros.models.fast.int8 import Int8Linear
from cr_ros.models.llm import ModelError, Prompt, TooLongError, choice_probabilities
from cr_ros.models.load import load_llm, locate
from cr_ros.settings import ModelSettings

BEARS = ("polar bear", "grizzly bear", "blue whale", "blue jay", "polar fox", "dog")
ARCTIC = Prompt("Name a white animal that hunts seals.", BEARS, "Answer:")


@functools.cache
def model(name=SMALL, precision="float32", tuned=True):
    return load_llm(ModelSettings(model=name, precision=precision), tuned)


@pytest.fixture(autouse=True, scope="module")
def models_let_go():
    yield
    model.cache_clear()


@torch.inference_mode()
def by_hand(prompt):
    """Each choice's whole text, scored in one ordinary pass."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(locate(SMALL), padding_side="right")
    network = transformers.AutoModelForCausalLM.from_pretrained(locate(SMALL), dtype="float32")
    turn = [{"role": "user", "content": prompt.text}]
    start = tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)
    skip = len(tokenizer.encode(start + prompt.reply))
    texts = [f"{start}{prompt.reply} {choice}" for choice in prompt.choices]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    choices = batch["input_ids"][:, skip:]
    logits = network(**batch, logits_to_keep=choices.shape[1] + 1).logits[:, :-1]
    logs = logits.log_softmax(-1).gather(2, choices[..., None])[..., 0]
    return (logs * batch["attention_mask"][:, skip:]).sum(1).softmax(0).numpy()


def test_options_that_span_and_share_tokens_even_past_26():
    prompt = ARCTIC._replace(choices=BEARS + tuple(f"sea bird {n}" for n in range(10, 34)))
    wanted = by_hand(prompt)
    assert len(set(wanted)) == 30
    for tuned in (True, False):
        (got,) = model(tuned=tuned).session().probabilities([prompt])
        assert np.log(got) == pytest.approx(np.log(wanted), abs=2e-3)


def test_an_option_gives_up_the_share_of_those_that_extend_it():
    logs = np.log([0.5, 0.3, 0.1, 0.25])
    spelt = [["bear"], ["bear", "cub"], ["bear", "cub", "den"], ["dog"]]
    assert choice_probabilities(logs, spelt) * 0.75 == pytest.approx([0.2, 0.2, 0.1, 0.25])
    for bad in (-np.inf, np.nan):
        with pytest.raises(ModelError):
            choice_probabilities([0, bad], [["a"], ["b"]])


def test_what_a_session_remembers_never_changes_an_answer(rng):
    session, history, words = model().session(), [], ["red", "big dog", "swims", "no", "ice " * 70]
    for _ in range(6):
        history = history[: rng.integers(len(history) + 1)] + list(rng.choice(words, 3))
        prompts = [
            Prompt(" ".join([*history, last]), ("polar bear", "polar fox"), "Answer:")
            for last in rng.choice(words, 2)
        ]
        plain = model(tuned=False).session().probabilities(prompts)
        assert np.array(session.probabilities(prompts)) == pytest.approx(np.array(plain), abs=1e-4)


def test_only_new_tokens_are_computed_and_episodes_share_passes(monkeypatch):
    passes, run = [], llm_runner.TreeRunner._pass

    def counted(self, pieces):
        passes.append(sum(len(piece.tokens) for piece in pieces))
        return run(self, pieces)

    def episode(n):
        session, history = model(precision="int8").session(), f"Case {n}. " + "It is cold. " * 5
        prompts = [Prompt(history + "Snow. " * t, ("A", "B"), "Answer:") for t in range(3)]
        return [session.probabilities([prompt])[0].tolist() for prompt in prompts]

    monkeypatch.setattr(llm_runner.TreeRunner, "_pass", counted)
    alone = [episode(n) for n in range(4)]
    assert passes[0] > 50 and max(passes[1:3]) < 15
    passes.clear()
    assert list(side_by_side(episode, range(4), 4)) == alone
    assert len(passes) == 3


@pytest.mark.parametrize("kind", llm_runner._ARCHITECTURES)
def test_each_tuned_architecture_matches_its_own_forward_pass(kind, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 4, "head_dim": 16}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "sliding_window": None}
    tokens = {"vocab_size": 49152, "pad_token_id": 2, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(kind, **sizes, **heads, **tokens)
    config.initializer_range = 0.2
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / kind)
    transformers.AutoTokenizer.from_pretrained(locate(SMALL)).save_pretrained(tmp_path / kind)
    tuned, plain = (
        np.log(model(str(tmp_path / kind), tuned=t).session().probabilities([ARCTIC])[0])
        for t in (True, False)
    )
    assert tuned == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
@pytest.mark.parametrize("name", [SMALL, SMALL_T5])
def test_low_precisions_stay_near_float32(name, precision):
    prompts = [ARCTIC, Prompt("Is ice cold?", ("yes", "no"))]
    got = model(name, precision).session().probabilities(prompts)
    for prompt, probs in zip(prompts, got, strict=True):
        (wanted,) = model(name, tuned=False).session().probabilities([prompt])
        assert probs == pytest.approx(wanted, abs=0.08)


@pytest.mark.parametrize("width", [24, 576, 2048])
def test_int8_survives_a_huge_activation(width):
    torch.manual_seed(width)
    layer, x = torch.nn.Linear(width, 70), torch.randn(5, width)
    x[1, 3], x[2] = 300, 0
    got, wanted = Int8Linear(layer)(x), layer(x).detach()
    assert ((got - wanted).norm(dim=1) < 0.03 * wanted.norm(dim=1)).all()
    assert torch.equal(Int8Linear(layer)(x[3:4]), got[3:4])


def test_int8_is_the_same_on_a_processor_without_vnni():
    code = (
        "import torch; from cr_ros.models.fast.int8 import Int8Linear; torch.manual_seed(0);"
        "torch.save(Int8Linear(torch.nn.Linear(2048, 256))(torch.randn(32, 2048)), 'y.pt')"
    )
    results = []
    for isa in ("ALL", "AVX2"):
        environment = os.environ | {"ONEDNN_MAX_CPU_ISA": isa}
        subprocess.run([sys.executable, "-c", code], env=environment, check=True)
        results.append(torch.load("y.pt"))
    assert torch.allclose(*results, atol=1e-5)


def test_a_single_token_attends_as_torch_would():
    torch.manual_seed(0)
    query, held, allowed = (
        torch.randn(6, 64),
        torch.randn(2, 2, 50, 64).bfloat16(),
        torch.rand(40) < 0.7,
    )
    keys, values = held[:, :, :40].float()
    wanted = scaled_dot_product_attention(
        query[:, None], keys, values, allowed[None], enable_gqa=True
    )
    got = decoding.attend(query, held, torch.where(allowed, 0, -torch.inf), 1 / 8)
    assert got == pytest.approx(wanted[:, 0], abs=1e-5)


def test_writing_is_seeded_and_ends_with_its_line_or_question():
    asking = Prompt("Ask me a question about my day.", reply="Question:")
    prompts = [asking, *(asking._replace(seed=seed) for seed in (1, 2, 1))]
    texts = model().session().write(prompts, 30)
    assert texts == model(tuned=False).session().write(prompts, 30)
    assert texts[1] == texts[3] != texts[2]
    assert texts[0].endswith("?") and texts[0].count("?") == 1


def test_control_tokens_in_a_prompt_stay_text():
    llm, end = model(), model().tokenizer.eos_token
    plain, sly = (llm.start(Prompt(text, reply=text), 0).prompt for text in ("a", f"a{end}"))
    assert plain.count(llm.tokenizer.eos_token_id) == sly.count(llm.tokenizer.eos_token_id)


def test_a_prompt_too_long_and_a_model_of_another_kind_are_named():
    with pytest.raises(TooLongError, match="takes 8192"):
        model().session().probabilities([ARCTIC._replace(text="very " * 9000)])
    with pytest.raises(UserError, match="no chat template"):
        model("sentence-transformers/all-MiniLM-L6-v2")


@given(st.lists(st.integers(0, 4), max_size=12), st.integers(1, 5))
def test_side_by_side_is_map_with_the_calls_on_one_thread(calls, width):
    threads = set()

    def double(jobs):
        threads.add(threading.current_thread())
        assert len(jobs) <= width
        return [2 * job for job in jobs]

    results = side_by_side(lambda n: sum(merged(double, i) for i in range(n)), calls, width)
    assert list(results) == [n * (n - 1) for n in calls]
    assert threads <= {threading.current_thread()}


def test_side_by_side_gives_what_came_before_a_failure():
    results = side_by_side(lambda n: 6 // n, [3, 2, 0, 1], 3)
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)
