"""How fast a search is, on an idle machine: a beam of 5, against 200 ms of latency.

python benchmarks/search_speed.py
"""

import asyncio
import itertools
import json
import multiprocessing
import re
import time
from contextlib import suppress

from bethink import Agent, OpenAIModel, TreeOfThoughts
from bethink.evals.intervals import mean

LATENCY, LEVELS, RUNS = 0.2, 3, 10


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


if __name__ == "__main__":
    against_a_mock()
