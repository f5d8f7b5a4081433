"""The embedded model's speed. It needs an idle machine, and takes three minutes on two cores.

    python benchmarks/local_speed.py [SOURCE]

First, the time from starting a process to its first token, without and with the saved state of the
prompt. Then the demo's questions, beside llama.cpp alone on the same prompts: it writes as many
tokens, with no grammar and no probabilities.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from bethink import Agent, Documents, LocalModel
from bethink.evals.intervals import mean
from bethink.models.local.engine import Engine
from bethink.models.local.files import find_gguf
from bethink.models.local.model import DEFAULT

DEMO = Path(__file__).parents[1] / "demo"
QUESTIONS = (
    "In which town was the designer of the Harrowgate Light born?",
    "Who founded the builder of the Petrel?",
    "How tall is the Gannet Rock Light?",
)
STEPS = 6
FIRST_TOKEN = """
import os, sys
from bethink import Agent, Documents
from bethink.models.local.engine import Engine

async def first_token(engine, body, *rest, send=Engine.send):
    await send(engine, body | {"max_tokens": 1})
    os._exit(7)

Engine.send = first_token
Agent(sys.argv[1], [Documents(sys.argv[2])], store=":memory:").run(sys.argv[3])
"""


def first_token(path, cache, question):
    command = [sys.executable, "-c", FIRST_TOKEN, f"local:{path}", DEMO, question]
    began = time.perf_counter()
    done = subprocess.run(command, env=os.environ | {"BETHINK_CACHE": cache, "TMPDIR": cache})
    assert done.returncode == 7, "no token came"
    return time.perf_counter() - began


def show(name, values):
    one = mean(values)
    print(f"{name}: {one.value:.2f} ({one.low:.2f} to {one.high:.2f}), n = {len(values)}")


def starting(path, caches):
    pairs = [
        [first_token(path, cache, QUESTIONS[number - later]) for later in (0, 1)]
        for number, cache in enumerate(caches)
    ]
    show("Seconds to the first token, the first time", [first for first, _ in pairs])
    show("The second time, with another question", [second for _, second in pairs])
    show("Times sooner", [first / second for first, second in pairs])


def stepping(path):
    send, sent = Engine.send, []

    async def recording(engine, body, *rest):
        [response] = await send(engine, body, *rest)
        sent[-1].append((body["prompt"], response["usage"]["completion_tokens"]))
        return [response]

    model = LocalModel(str(path))
    agent, ours = Agent(model, [Documents(DEMO)], store=":memory:", max_steps=STEPS), []
    for question in ("Hello.", *QUESTIONS):  # the first loads the model and the prompt
        sent.append([])
        began = time.perf_counter()
        with patch.object(Engine, "send", recording):
            agent.run(question)
        ours.append(time.perf_counter() - began)
    bare = {"temperature": 0, "ignore_eos": True}
    complete = model._engine._server.handle_completions
    runs = [
        [complete(bare | {"prompt": text, "max_tokens": count})["timings"] for text, count in run]
        for run in sent[1:]
    ]
    theirs = [sum(one["prompt_ms"] + one["predicted_ms"] for one in run) / 1000 for run in runs]
    show("Seconds a question", ours[1:])
    show("Over llama.cpp's own time", [a / b for a, b in zip(ours[1:], theirs, strict=True)])
    for kind in ("prompt", "predicted"):
        rates = [one[f"{kind}_per_second"] for run in runs for one in run]
        show(f"Tokens a second, {kind}", rates)


def main(source=DEFAULT):
    path = find_gguf(source)
    os.environ["BETHINK_EMBEDDINGS"] = "off"
    with tempfile.TemporaryDirectory() as folder:
        caches = [tempfile.mkdtemp(dir=folder) for _ in QUESTIONS]
        starting(path, caches)
        os.environ["BETHINK_CACHE"] = caches[0]
        stepping(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
