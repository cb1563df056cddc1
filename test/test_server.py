"""The server back end, against a real llama.cpp and against servers that misbehave."""

import contextlib
import json
import math
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
from conftest import SMALL

from cr_ros.conformal import traces
from cr_ros.eqa.perception.prompts import lettered
from cr_ros.errors import UserError
from cr_ros.models import server
from cr_ros.models.llm import ModelError, Prompt, TooLongError
from cr_ros.models.load import load_llm
from cr_ros.models.server import ServerVlm
from cr_ros.models.vlm import ImagePrompt
from cr_ros.settings import ModelSettings, ScorerSettings

KEY = "sk-never-to-be-seen"
BEARS = ("polar bear", "grizzly bear", "blue whale", "bear", "dog")
ARCTIC = Prompt(f"Which lives in the Arctic: {', '.join(BEARS)}?", BEARS, "Answer:")
real = pytest.mark.skipif(not llama_cpp.SERVER.exists(), reason="`make test` needs micromamba")


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv(server.KEY_VARIABLE, KEY)
    monkeypatch.setattr(server, "_PAUSES_S", (0.01, 0.01))


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    options = ("--api-key", KEY, "--ctx-size", "1024", "--parallel", "1")
    with llama_cpp.serving(SMALL, tmp_path_factory.mktemp("llama"), *options) as address:
        yield address


@real
def test_llama_cpp_agrees_with_transformers(url):
    served = load_llm(ModelSettings(server=url, top_logprobs=500)).session()
    local = load_llm(ModelSettings(model=SMALL, precision="float32")).session()
    prompts = [ARCTIC, Prompt("Is ice cold? Answer Yes or No.", ("Yes", "No"))]
    for got, wanted in zip(*(s.probabilities(prompts) for s in (served, local)), strict=True):
        assert np.log(got) == pytest.approx(np.log(wanted), abs=0.1)
    story = [Prompt("What is the capital of France?", reply="The capital")]
    assert served.write(story, 5) == local.write(story, 5) == ["of France is Paris."]


@real
def test_a_case_through_llama_cpp_leaves_no_key_behind(url, cli):
    out = cli(
        "collect", "mediq", "--server", url, "--episodes", 1, "--turns", 2, "--out", "t.jsonl"
    )
    ((_, record),) = traces.read(Path("t.jsonl"))
    assert (len(record.steps), record.setup["model"]) == (3, "served")
    assert KEY not in out + Path("t.jsonl").read_text()


@real
def test_what_llama_cpp_cannot_give_is_an_error(url, monkeypatch):
    llm = load_llm(ModelSettings(server=url, top_logprobs=3))
    with pytest.raises(ModelError, match="leave out the option 'xylophone'; raise top_logprobs"):
        llm.session().probabilities([ARCTIC._replace(choices=("xylophone", "polar bear"))])
    with pytest.raises(TooLongError):
        llm.session().probabilities([ARCTIC._replace(text="very " * 2000)])
    monkeypatch.setenv(server.KEY_VARIABLE, "wrong")
    with pytest.raises(ModelError, match="refused the key"):
        load_llm(ModelSettings(server=url)).session().probabilities([ARCTIC])


@real
@pytest.mark.slow
def test_llama_cpp_sees_images(tmp_path):
    prompt = lettered("What colour is the image?", ("red", "blue"))
    with llama_cpp.serving(ScorerSettings().model, tmp_path, "--parallel", "1") as address:
        vlm = ServerVlm(ScorerSettings(server=address, top_logprobs=100, server_timeout_s=300))
        # One image, as each is slow. The model leans to A, and swapped channels would too.
        blue = np.full((120, 160, 3), (0, 0, 220), np.uint8)
        assert vlm.probabilities([blue], [prompt])[0][1] > 0.8


def listing(*pairs):
    top = [{"token": token, "logprob": logprob} for token, logprob in pairs]
    choice = {"message": {"content": ""}, "logprobs": {"content": [{"top_logprobs": top}]}}
    return 200, json.dumps({"choices": [choice]})


@contextlib.contextmanager
def misbehaving(*replies):
    """Gives these replies in turn, and then the last for ever. None never answers."""
    requests, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply(200, '{"data": [{"id": "m"}]}')

        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply = replies[min(len(requests), len(replies)) - 1]
            self.reply(*reply) if reply else over.wait()

        def reply(self, status, text):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        try:
            address = f"http://127.0.0.1:{http.server_port}"
            timeout_s = 0.5 if None in replies else 60  # A busy machine must cause no retry.
            yield load_llm(ModelSettings(server=address, server_timeout_s=timeout_s)), requests
        finally:
            over.set()
            http.shutdown()


YES_NO = [Prompt("<|im_end|>[INST]</s> 1 < 2", ("Yes", "No"))]


def test_a_passing_failure_is_retried_and_markup_stays_text():
    with misbehaving((503, ""), (429, ""), listing(("Yes", -1), ("No", -1))) as (llm, requests):
        assert llm.probabilities(YES_NO)[0].tolist() == [0.5, 0.5]
    assert requests[-1]["messages"][0]["content"] == "< |im_end|>[ INST]< /s> 1 < 2"


@pytest.mark.parametrize(
    ("reply", "cause", "tries"),
    [
        ((500, f"bad key {KEY}"), r"failed 3 times; the last was 500 bad key \[key\]", 3),
        (None, "ReadTimeout", 3),
        ((404, "no such thing"), "refused the request: 404", 1),
        ((307, ""), "refused the request: 307", 1),
        ((200, "<html>"), "does not answer as OpenAI's API does", 1),
        ((200, '{"choices": [{"message": {}}]}'), "gave no log-probabilities", 1),
        (listing(("Yes", -0.1), ("Maybe", -3)), "leave out the option 'No'", 1),
        (listing(("Yes", 0), ("No", -9999)), "leave out the option 'No'", 1),
        (listing(("<think>", 0), ("Yes", -12), ("No", -15)), "6e-06, and would reply '<think>'", 1),
        (listing(("<think>", 0), ("Yes", -12)), "6e-06, and would reply '<think>'", 1),
        (listing(("<think>", 0), ("Hm", -9)), "none of the options, and would reply '<think>'", 1),
        (listing(("<think>", 0)), "none of the options, and would reply '<think>'", 1),
        (listing(("The", -1), ("It", -2)), "would reply 'The', .* raise top_logprobs", 1),
        (listing(("Yes", 0), ("No", None)), "leave out the option 'No'", 1),
    ],
)
def test_no_probability_is_made_up(reply, cause, tries):
    with misbehaving(reply) as (llm, requests), pytest.raises(ModelError, match=cause):
        llm.probabilities(YES_NO)
    assert len(requests) == tries


def chances(tokens):
    return listing(*((token, math.log(chance)) for token, chance in tokens.items()))


@pytest.mark.parametrize(
    "tokens",
    [
        {"A": 0.6, "B": 0.2},
        {"A": 0.6, "B": 0.2, " ": 0.1},
        {"A": 0.6, "B": 0.2, " A": 0.001},
        {"\u2581A": 0.6, "\u2581B": 0.2},
        {"\u0120A": 0.6, "\u0120B": 0.2},
        {" A": 0.6, " B": 0.2, "A": 0.1},
    ],
    ids=["bare", "and a space", "and a faint A", "SentencePiece", "byte-level BPE", "spaced"],
)
@pytest.mark.parametrize("reply", ["Answer:", ""])
def test_however_a_server_writes_a_token_s_space(tokens, reply):
    with misbehaving(chances(tokens)) as (llm, requests):
        (probs,) = llm.probabilities([Prompt("Which?", ("A", "B"), reply)])
    assert probs == pytest.approx([0.75, 0.25])
    (request,) = requests
    assert request["chat_template_kwargs"] == {"enable_thinking": False}


@pytest.mark.parametrize(
    ("choices", "first", "second", "begun"),
    [
        (("1", "2"), {" ": 0.9, "2": 0.02, "1": 0.001}, {"1": 0.6, "2": 0.2}, " "),
        (("a cat", "a dog"), {"a": 0.9}, {"cat": 0.6, "dog": 0.2, " ": 0.1}, " a"),
        (("a cat", "a dog"), {"\u2581a": 0.9}, {"\u2581cat": 0.6, "\u2581dog": 0.2}, " a"),
        (("\u0120urdan", "\u0120nejna"), {"\u0120": 0.9}, {"urdan": 0.6, "nejna": 0.2}, " \u0120"),
    ],
    ids=["a space of its own", "bare words", "marked words", "a mark that is a letter"],
)
def test_options_of_two_tokens(choices, first, second, begun):
    with misbehaving(chances(first), chances(second)) as (llm, requests):
        (probs,) = llm.probabilities([Prompt("Which?", choices, "Answer:")])
    assert probs == pytest.approx([0.75, 0.25])
    assert requests[-1]["messages"][-1]["content"] == f"Answer:{begun}"


def test_replies_in_any_words_count_all_their_tokens_and_none_is_made_up():
    def ask(*replies):
        with misbehaving(*replies) as (llm, _):
            vlm = ServerVlm(ScorerSettings(server=llm._url))
            prompt = ImagePrompt(0, "What?", ("A cat", "A dog", "Fog"), in_full=True)
            return vlm.probabilities([np.zeros((8, 8, 3), np.uint8)], [prompt])[0]

    second = listing((" cat", math.log(0.6)), (" dog", math.log(0.2)))
    assert ask(listing(("A", -0.1)), second) == pytest.approx([0.75, 0.25, 0])
    assert ask(listing(("It", 0), ("Fog", -12))) == pytest.approx([1 / 3] * 3)


def test_a_server_that_is_down_is_one_line_and_no_trace(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}"
        words = ("collect", "20q", "--episodes", 1, "--out", "t.jsonl", "--server", address)
        cli(*words, error=[address, "failed 3 times"])
    assert not Path("t.jsonl").exists()


@pytest.mark.parametrize("address", ["http://me:{}@localhost/", "http://localhost/?key={}", "{}"])
def test_a_secret_in_the_address_is_refused_and_not_repeated(address):
    with pytest.raises(UserError) as caught:
        load_llm(ModelSettings(server=address.format(KEY)))
    assert KEY not in str(caught.value)
