import runpy
import sys
from pathlib import Path

import pytest

import bethink
from bethink import Call
from bethink.testing import ScriptedModel
from tools.web.network import SITE


def research(monkeypatch, script):
    model, real = ScriptedModel(script), bethink.Agent
    monkeypatch.setattr(bethink, "Agent", lambda **options: real(model, **options))
    monkeypatch.setattr(sys, "argv", ["research.py", "Since when has the ferry run?"])
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "research.py"), run_name="__main__")
    return [prompt[-1].text for prompt in model.prompts]


def test_research_is_sent_back_until_it_cites_what_it_read(monkeypatch, capsys):
    answer = f"Since 1902 <{SITE}/ferry/>."
    told = research(
        monkeypatch,
        [
            Call("web_search", {"query": "ferry"}),
            f"It goes to Oster <{SITE}/ferry/>.",
            Call("read_page", {"url": f"{SITE}/ferry/"}),
            "Since 1902.",
            f"Since 1899 <{SITE}/ferry/>.",
            answer,
        ],
    )
    assert f"Not read: {SITE}/ferry/" in told[2]
    assert "Cite the pages" in told[4]
    assert "1899" in told[5]
    assert capsys.readouterr().out == answer + "\n"


def test_research_gives_no_answer_from_a_page_that_it_could_not_read(monkeypatch, capsys):
    script = [Call("read_page", {"url": f"{SITE}/gone"}), *[f"Always <{SITE}/gone>."] * 9]
    with pytest.raises(SystemExit, match="No answer with sources"):
        research(monkeypatch, script)
    assert capsys.readouterr().out == ""
