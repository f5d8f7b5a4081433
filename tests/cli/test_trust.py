"""A store names code, commands and servers. Only those that this user has run are used again."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bethink import Agent, SetupError, cli
from bethink.cli import decisions, trust
from bethink.cli.flags import AgentOptions
from bethink.cli.stored_options import reopen
from bethink.testing import ScriptedModel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it sets XDG_STATE_HOME")

TOOLS = """
import pathlib, bethink
pathlib.Path(__file__).with_name("loaded").touch()
today = bethink.today
"""


@pytest.fixture(autouse=True)
def theirs(_alone, tmp_path, monkeypatch):
    """Someone else's folder. The environment is put back, since reopening a run changes it."""
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    (folder := tmp_path / "theirs").mkdir()
    (folder / "tools.py").write_text(TOOLS)
    return folder


def record(folder, servers=None, **flags):
    stored = {"flags": flags, "folder": str(folder), "servers": servers or {}}
    Agent(ScriptedModel(["Hello."]), metadata={"command_line": stored}).run("Hi", id="r")


def bethink(*args, **options):
    command = [sys.executable, "-m", "bethink", *args]
    return subprocess.run(
        command, capture_output=True, text=True, input="", env=os.environ, **options
    )


@pytest.mark.parametrize(
    "command",
    [
        "resume r",
        "resume r --approve",
        "replay r",
        "fork r --step 1",
        "probe r",
        "ask Again --after r",
        "chat --after r",
    ],
)
def test_no_command_loads_the_tools_of_a_foreign_store(theirs, command):
    record(theirs, tools=["tools.py"])
    error = CliRunner().invoke(cli.app, command.split()).exception
    assert isinstance(error, SetupError)
    assert f"--tools {theirs}/tools.py" in str(error)
    assert not (theirs / "loaded").exists()


@pytest.mark.parametrize(
    ("stored", "named"),
    [
        ({"mcp": ["touch started"]}, "--mcp 'touch started'"),
        ({"mcp": ["servers.json"]}, "--mcp servers.json"),
        ({"check": "touch checked"}, "--check 'touch checked'"),
        ({"docs": "."}, "--docs /"),
        ({"web": True}, "--web"),
        ({"model": "local:weights.gguf"}, "--model local:weights.gguf"),
        ({"critic": " local:weights.gguf"}, "--critic"),
        ({"servers": {"OPENAI_BASE_URL": "http://127.0.0.1/v1"}}, "OPENAI_BASE_URL=http"),
        ({"tools": "tools.py"}, "was not begun by"),
    ],
)
def test_nor_anything_else_that_it_names(theirs, stored, named):
    record(theirs, **stored)
    with pytest.raises(SetupError, match=named):
        reopen("r", AgentOptions(), None)
    assert "OPENAI_BASE_URL" not in os.environ


def test_a_foreign_store_chooses_neither_the_folder_nor_the_environment(theirs, tmp_path):
    record(theirs, {"PYTHONSTARTUP": "tools.py"}, model="openai:test", max_steps=3)
    assert reopen("r", AgentOptions(), None)[1] == AgentOptions(model="openai:test", max_steps=3)
    assert (Path.cwd(), os.environ.get("PYTHONSTARTUP")) == (tmp_path, None)


def test_giving_the_flag_again_is_consent(theirs):
    record(theirs, tools=["tools.py"])
    given = AgentOptions(tools=["theirs/tools.py"])
    assert reopen("r", given, None)[1].tools == [str(theirs / "tools.py")]


def test_a_yes_at_a_terminal_is_consent_and_is_remembered(theirs, monkeypatch):
    record(theirs, tools=["tools.py"])
    answers = ["", "y"]
    monkeypatch.setattr(decisions, "is_interactive", lambda: True)
    monkeypatch.setattr(decisions, "read_line", lambda prompt: answers.pop(0))
    with pytest.raises(SetupError, match="Nothing was run"):
        reopen("r", AgentOptions(), None)
    assert [reopen("r", AgentOptions(), None)[1].tools for _ in range(2)] == [["tools.py"]] * 2
    assert Path.cwd() == theirs


def test_a_run_is_trusted_by_the_user_who_made_it_and_by_no_other(theirs, tmp_path, server):
    os.environ["OPENAI_BASE_URL"] = server.url
    bethink("ask", "Hi", "--model", "openai:test", "--tools", "tools.py", "--id", "r", cwd=theirs)
    (theirs / "tools.py").write_text(f"{TOOLS}# edited since\n")
    own = bethink("replay", "r")
    assert (own.returncode, f"--tools {theirs}/tools.py" in own.stderr) == (0, True)

    (theirs / "loaded").unlink()
    os.environ["XDG_STATE_HOME"] = str(tmp_path / "another user")
    other = bethink("replay", "r", "--json", cwd=theirs)
    assert (other.returncode, (theirs / "loaded").exists()) == (2, False)
    assert "have not used before" in json.loads(other.stdout)["error"]


def test_a_server_from_a_dotenv_file_is_not_trusted_with_later_keys(server):
    os.environ.pop("OPENAI_BASE_URL", None)
    Path(".env").write_text(f"OPENAI_BASE_URL={server.url}\n")
    assert bethink("ask", "Hi", "--model", "openai:test", "--id", "r").returncode == 0
    Path(".env").unlink()
    with pytest.raises(SetupError, match="OPENAI_BASE_URL="):
        reopen("r", AgentOptions(), None)


@pytest.mark.parametrize(
    ("dotenv_key", "secret", "is_carried"),
    [
        ("", "UNRELATED", False),
        ("theirs", "OPENAI_API_KEY", False),
        ("theirs", "OPENAI_CUSTOM_HEADERS", False),
        ("theirs", "UNRELATED", True),
    ],
)
def test_a_dotenv_server_is_carried_to_the_runs_folder_only_with_its_key(
    theirs, dotenv_key, secret, is_carried
):
    record(theirs)
    trust.add([f"the folder {theirs}"])
    os.environ[secret] = "mine"
    Path(".env").write_text(f"OPENAI_BASE_URL=http://127.0.0.1/v1\nOPENAI_API_KEY={dotenv_key}\n")
    reopen("r", AgentOptions(), None)
    assert (Path.cwd(), "OPENAI_BASE_URL" in os.environ) == (theirs, is_carried)
