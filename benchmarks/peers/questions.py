"""Three peers and bethink on HotpotQA, with the embedded model and the same search.

    python benchmarks/peers/questions.py FOLDER DATA [QUESTIONS [NAME...]]

The questions are those from number 442 of the dev sample. It goes on from what FOLDER holds.
"""

import json
import secrets
import socket
import sys
from collections import defaultdict
from pathlib import Path

from aiohttp import web

from bethink import Agent, Context, Documents
from bethink.benchmarks import hotpotqa
from bethink.core.model import ModelInfo
from bethink.evals.answers import holds
from bethink.evals.intervals import mean, share
from bethink.models.local import engine, model
from bethink.models.local.files import find_gguf
from bethink.models.local.llama import load_llama
from environments import run_script
from mock_server import serve

FIRST, NAMES = 441, ("bethink", "langchain", "dspy", "smolagents")


def serve_model(key):
    """With the settings that it has when it is embedded, but twice the window."""
    llama = load_llama()
    params = engine._parameters(llama, find_gguf(model.DEFAULT), 2 * model.WINDOW)
    with socket.create_server(("127.0.0.1", 0)) as free:
        params.hostnames, params.port = ["127.0.0.1"], free.getsockname()[1]
    params.api_keys = [key]
    return llama.Server(params), f"http://127.0.0.1:{params.port}/v1"


def serve_search(pages):
    search, worlds = next(iter(pages)), defaultdict(dict)

    async def respond(request):
        asked = await request.json()
        context = Context(asked["task"], worlds[asked["asker"]], ModelInfo(grammar=True).room)
        return web.Response(text=search(asked["query"], context).text)

    return serve(respond, "/v1/search") + "/search"


def main(folder, data, count=20, *names):
    cases = hotpotqa.cases(Path(data, "hotpotqa/dev_distractor.jsonl.gz"))[FIRST:][: int(count)]
    pages, key = Documents(Path(data, "hotpotqa/corpus.jsonl.gz")), secrets.token_hex()
    search = serve_search(pages)
    ours = Agent("local", [pages], instructions=hotpotqa.INSTRUCTIONS, store=":memory:")

    def answer(name, url, task):
        if name != "bethink":
            return run_script(
                name, folder, url, "questions_worker.py", key, search, hotpotqa.INSTRUCTIONS, task
            )
        result = ours.run(task)
        return {"answer": result.answer or "", "seconds": result.seconds}

    for name in names or NAMES:
        _server, url = serve_model(key)  # afresh, since what another left in its cache slows it
        kept = Path(folder, f"hotpotqa-{name}.json")
        ends = json.loads(kept.read_text()) if kept.exists() else {}
        for case in (case for case in cases if case.id not in ends):
            ends[case.id] = answer(name, url, case.task)
            kept.write_text(json.dumps(ends))
            print(name, case.expected, ends[case.id], file=sys.stderr)
        report(name, [(ends[case.id], case.expected) for case in cases])


def report(name, ends):
    exact = share(sum(hotpotqa.exact_match(end["answer"], key) for end, key in ends), len(ends))
    within = share(sum(holds(end["answer"], key) for end, key in ends), len(ends))
    f1 = mean([hotpotqa.f1(end["answer"], key) for end, key in ends], high=1)
    seconds, raised = mean([end["seconds"] for end, _ in ends]), sum("error" in e for e, _ in ends)
    print(
        f"{name}: exact {exact.percent()}, holds it {within.percent()}, F1 {f1.percent()}, "
        f"{raised} raised, {seconds.value:.0f} s ({seconds.low:.0f} to {seconds.high:.0f})",
        flush=True,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
