"""Each library in an environment of its own, and running a script of ours there."""

import json
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
PEERS = {  # what each installs
    "langchain": ["langchain==1.7.1", "langchain-openai==1.8.11"],
    "pydantic-ai": ["pydantic-ai-slim[openai]==2.82.0"],
    "openai-agents": ["openai-agents==0.28.0"],
    "smolagents": ["smolagents[openai]==1.26.0"],
    "agno": ["agno==3.1.10", "openai==3.76.1"],
    "dspy": ["dspy==3.5.1"],
}
LIBRARIES = {"bethink": ["--editable", str(HERE.parents[1])], "bare": ["aiohttp"], **PEERS}
_NO_TELEMETRY = {
    "AGNO_TELEMETRY": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYTHONDONTWRITEBYTECODE": "",
}


def python_of(name, folder):
    home = Path(folder, name).absolute()
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        install = [home / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run([*install, *LIBRARIES[name]], check=True)
        (home / "ready").touch()
    return home / "bin/python"


def settings(url=""):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("OPENAI_", "PYTHONPATH"))}
    return (
        kept
        | _NO_TELEMETRY
        | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "no_proxy": "127.0.0.1"}
    )


def run_script(name, folder, url, script, *arguments, timeout=None):
    """What the script prints last, as JSON."""
    command = [python_of(name, folder), HERE / script, name, *map(str, arguments)]
    done = subprocess.run(
        command, env=settings(url), capture_output=True, text=True, timeout=timeout
    )
    if done.returncode:
        raise RuntimeError(f"{name}: {done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])
