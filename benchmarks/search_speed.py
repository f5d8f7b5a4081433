"""How fast a search is, on an idle machine.

python benchmarks/search_speed.py mock             a beam of 5, against 200 ms of latency
python benchmarks/search_speed.py embedded DATA    beside one uncached call at a time
"""

import asyncio
import itertools
import json
import multiprocessing
import re
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from bethink import Agent, LocalModel, OpenAIModel, TreeOfThoughts, Value
from bethink.benchmarks import game24
from bethink.evals.intervals import mean
from bethink.models.local.engine import Engine

LATENCY, LEVELS, RUNS = 0.2, 3, 10
PUZZLES = 3


def serve(pipe):
    """Lean, and in a process of its own, so that its work is not counted as the client's."""
    numbers = itertools.count()

    async def answer(reader, writer):
        with suppress(asyncio.IncompleteReadError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                body = await reader.readexactly(int(re.search(rb"(?i)length: (\d+)", head)[1]))
                ideas = "\n".join(f"{n}. Thought {next(numbers)}" for n in range(1, 6))
                message = {"content": "likely" if b"sure, likely" in body else ideas}
                reply = json.dumps({"choices": [{"message": message}]}).encode()
                await asyncio.sleep(LATENCY)
                writer.write(
                    b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply)
                )

    async def listen():
        server = await asyncio.start_server(answer, "127.0.0.1", 0)
        pipe.send(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1")
        await server.serve_forever()

    asyncio.run(listen())


def against_a_mock():
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=[theirs], daemon=True).start()
    model = OpenAIModel("mock", base_url=ours.recv(), api_key="none")
    path = 2 * LEVELS * LATENCY  # each level is generated, then judged
    for generate in ("propose", "sample"):
        tree = TreeOfThoughts(steps=["Go on."] * LEVELS, generate=generate, branches=5, beam=5)
        agent, ratios = Agent(model, strategy=tree, store=":memory:"), []
        agent.run("A first run opens the connections.")
        for _ in range(RUNS):
            started = time.perf_counter()
            result = agent.run("Think.").raise_for_status()
            ratios.append((time.perf_counter() - started) / path)
        ratio, calls = mean(ratios), result.usage.model_calls
        print(f"{generate}: {calls} calls, {ratio.value:.2f} ({ratio.low:.2f} to {ratio.high:.2f})")


def embedded(data):
    """With a beam of 1, since uncached calls are so slow."""
    send, model = Engine.send, LocalModel()

    async def uncached(engine, body, on_delta=None):
        return await send(engine, body | {"cache_prompt": False}, on_delta)

    asyncio.run(model.prepare())
    whole = game24.tree(is_small=True)
    cases = game24.cases(Path(data, "tot/game24.csv"))[850 : 851 + PUZZLES]
    for name, judge in (("looking ahead", whole.judge[1]), ("a label", Value())):
        tree = replace(whole, beam=1, judge=[whole.judge[0], judge, whole.judge[2]])
        times = {}
        for way, sender, at_once in (("as it is", send, 64), ("uncached", uncached, 1)):
            Engine.send = sender
            agent = Agent(model, strategy=tree, store=":memory:", max_concurrency=at_once)
            if sender is send:
                agent.run(cases[0].task)  # the first search of a process reads the prefix
            times[way] = [agent.run(case.task).seconds for case in cases[1:]]
        ratio = mean([slow / fast for fast, slow in zip(*times.values(), strict=True)])
        print(f"{name}: {times}; {ratio.value:.1f} times ({ratio.low:.1f} to {ratio.high:.1f})")


if __name__ == "__main__":
    {"mock": against_a_mock, "embedded": embedded}[sys.argv[1]](*sys.argv[2:])
