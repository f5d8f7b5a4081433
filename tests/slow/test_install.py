"""Installing the last commit as a user does, in a new environment outside the checkout."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import platformdirs
import pptx
import pytest
from matplotlib.figure import Figure

from loopback import call

ROOT = Path(__file__).parents[2]
GIT = f"git+file://localhost{ROOT}"  # an older pip refuses a URL with no host
SMALL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
HEAVY = {"alfworld", "dev", "train", "webshop"}
EXTRAS = ",".join(sorted(PROJECT["optional-dependencies"].keys() - HEAVY))
USES = {  # for each extra, a program that needs it
    "anthropic": "import anthropic as a; AnthropicModel('m', client=a.AsyncAnthropic(api_key='k'))",
    "browser": "assert Agent(ScriptedModel(['Hi.']), [Browser()]).run('?').answer == 'Hi.'",
    "cluster": "import bethink.cluster.service, bethink.journal.postgres",
    "code": "assert run(CodeMode([calculate]), 'run_code', code='print(6 * 7)') == '42'",
    "database": "assert '[[2]]' in run(Database('t.csv'), 'query', sql='SELECT b FROM t')",
    "documents": "assert 'Lamp' in run(Documents('lamp.pptx'), 'search', query='lamp')",
    "embeddings": "from bethink import retrieval; retrieval.default_embedder(required=True)",
    "gemini": "from google import genai; GeminiModel('m', client=genai.Client(api_key='k'))",
    "local": f"assert Agent('{SMALL}', max_steps=1).run('Say hello.').steps",
    "mcp": "import bethink.tools.mcp.session, bethink.tools.mcp.transports, jsonc",
    "ollama": "import ollama; OllamaModel('m', client=ollama.AsyncClient())",
    "openai": "import openai; OpenAIModel('m', client=openai.AsyncOpenAI(api_key='k'))",
    "otel": "import opentelemetry.trace; assert run([calculate], 'calculate', expression='6*7')",
    "pdf": "assert 'Lamp' in run(Documents('lamp.pdf'), 'search', query='lamp')",
    "serve": "from bethink.serve import App; App(Agent(ScriptedModel([])))",
    "web": "import bethink.tools.web.pages, ddgs; [*Web()]",
}
PRELUDE = """
from bethink import *
from bethink.testing import ScriptedModel

def run(tools, name, **args):
    model = ScriptedModel([Call(name, args), "Done."])
    return Agent(model, [tools]).run("?").steps[0].observations[0].text
"""
NOTEBOOK = """
from jupyter_client.manager import start_new_kernel

manager, kernel = start_new_kernel()
cells = [
    "import asyncio, bethink; asyncio.get_running_loop()",
    "agent = bethink.Agent('openai:test', [bethink.calculate])",
    "assert agent.run('Six sevens?').answer == '42'",
    "assert (await agent.arun('Six sevens?')).answer == '42'",
    "*_, last = agent.stream('Six sevens?'); assert last.answer == '42'",
]
for cell in cells:
    reply = kernel.execute_interactive(cell, timeout=60)["content"]
    assert reply["status"] == "ok", reply
manager.shutdown_kernel(now=True)
"""


def run(*command, check=True):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done


@pytest.fixture(params=["wheel", "git"])
def address(request):
    if request.param == "git":
        return GIT
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", GIT)
    return next(Path("dist").absolute().glob("*.whl")).as_uri()


@pytest.fixture
def install():
    run(sys.executable, "-m", "venv", "home")
    return lambda *wanted: run("home/bin/python", "-m", "pip", "install", "--no-compile", *wanted)


def test_the_base_answers_and_then_the_extras_do(address, install, server, monkeypatch):
    install(f"bethink @ {address}")
    shutil.copytree(ROOT / "demo", "demo")
    ask = "home/bin/bethink", "ask", "Who built the Petrel?", "--docs", "demo", "--json"
    server.script = [call("search", {"query": "Petrel"}), "A yard."]
    [found, _] = json.loads(run(*ask, "--model", "openai:test", "--id", "first").stdout)["steps"]
    assert "Petrel" in found["observations"][0]["text"]
    run("home/bin/bethink", "show", "first", "--html", "run.html")
    assert "A yard." in Path("run.html").read_text(encoding="utf-8")
    assert "needs the 'local' extra" in run(*ask, check=False).stderr
    [package] = Path("home").glob("lib/*/site-packages/bethink")
    assert (package / "py.typed").exists()

    install(f"bethink[{EXTRAS}] @ {address}")
    monkeypatch.setenv("BETHINK_CACHE", platformdirs.user_cache_dir("bethink"))
    run("home/bin/python", "-c", "from bethink import *; import bethink.cluster")
    result = json.loads(run(*ask, "--model", SMALL, "--max-steps", 3, check=False).stdout)
    assert result["status"] in ("done", "budget")
    assert result["steps"]


@pytest.mark.parametrize("extra", USES)
def test_an_extra_works_with_no_other(extra, install, monkeypatch):
    assert USES.keys() == {*EXTRAS.split(",")} - {"docs"}
    install(f"bethink[{extra}] @ {GIT}")
    monkeypatch.setenv("BETHINK_CACHE", platformdirs.user_cache_dir("bethink"))
    Path("t.csv").write_text("a,b\n1,2\n")
    slides = pptx.Presentation()
    slides.slides.add_slide(slides.slide_layouts[0]).shapes.title.text = "Lamp"
    slides.save("lamp.pptx")
    (page := Figure()).text(0.5, 0.5, "Lamp")
    page.savefig("lamp.pdf")
    run("home/bin/python", "-c", PRELUDE + USES[extra])


def test_it_works_in_a_jupyter_kernel_and_its_types_are_seen(install, server):
    install(f"bethink @ {GIT}", "ipykernel", "mypy")
    server.script = lambda request: (
        "42"
        if request["messages"][-1]["role"] == "tool"
        else call("calculate", {"expression": "6*7"})
    )
    run("home/bin/python", "-c", NOTEBOOK)
    program = "import bethink; reveal_type(bethink.Agent().run('?').answer)"
    assert '"str | None"' in run("home/bin/mypy", "--strict", "-c", program).stdout.replace(
        "builtins.", ""
    )
