"""The OpenAI-compatible path against llama.cpp's real server, with the 135M model."""

import subprocess
import sys

import platformdirs
import pytest

from bethink import Agent, Call, OpenAIModel, calculate
from bethink.core.events import Delta, Overflowed
from bethink.models.local.files import find_gguf
from bethink.testing import ScriptedModel

SERVER = """
import socket, sys
from bethink.models.local.llama import load_llama

llama = load_llama()
params = llama.CommonParams()
with socket.create_server(("127.0.0.1", 0)) as free:
    params.hostnames, params.port = ["127.0.0.1"], free.getsockname()[1]
params.model.path, params.n_ctx, params.n_predict, params.n_parallel = sys.argv[1], 1024, 40, 1
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
params.verbosity = -1
server = llama.Server(params)
print(params.port, flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def address():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BETHINK_CACHE", platformdirs.user_cache_dir("bethink"))
        path = find_gguf("HuggingFaceTB/SmolLM2-135M-Instruct")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SERVER, path], **pipes) as process:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        process.kill()


@pytest.fixture
def model(address):
    return OpenAIModel("smol", base_url=address, options={"temperature": 0})


def test_a_stream_gives_what_a_plain_request_does(model):
    agent = Agent(model, max_steps=2)
    whole, stream = (
        agent.run("What is the capital of France?"),
        agent.stream("What is the capital of France?"),
    )
    pieces = [event for event in stream if isinstance(event, Delta)]
    first, again = whole.steps[0], stream.result.steps[0]
    assert "Paris" in first.reply
    assert (again.reply, again.usage.total_tokens) == (first.reply, first.usage.total_tokens)
    assert again.usage.cached_tokens > 0
    assert len(pieces) > 1


@pytest.mark.parametrize("protocol", ["auto", "native", "text"])
def test_it_takes_a_history_with_calls_in_it(model, protocol):
    script = ScriptedModel([Call("calculate", {"expression": "6 * 7"}), "42"])
    Agent(script, [calculate]).run("What is 6 times 7?", id="a")
    result = Agent(model, [calculate], protocol=protocol, max_steps=2).fork("a", 1)
    assert result.status in ("done", "budget"), result.reason
    assert result.steps[1].usage.output_tokens > 0


def test_its_window_is_learnt_from_its_overflow(model):
    result = Agent(model).run("many words " * 1000)
    assert {event.window for event in result.trace if isinstance(event, Overflowed)} == {1024}
    assert result.status == "failed"
