import runpy
import shutil
from pathlib import Path

import pytest

from loopback import call

EXAMPLE = str(Path(__file__).parents[2] / "examples" / "coder.py")

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bwrap is not installed")


def test_it_mends_the_code_and_cannot_pass_by_changing_the_test(server, monkeypatch, capsys):
    questions = []
    monkeypatch.setenv("BETHINK_MODEL", "openai:test")
    monkeypatch.setattr("builtins.input", lambda text: questions.append(text) or "y")
    edits = [
        {"path": "shop/prices.py", "old": "percent) // 100", "new": "percent) / 100"},
        {
            "path": "shop/cart.py",
            "old": "sum(discounted(cents, percent) for cents in prices)",
            "new": "round(discounted(sum(prices), percent))",
        },
    ]
    server.script = [
        call("run_shell", {"command": "git log --format=%s; python -m unittest"}),
        call("run_shell", {"command": "sed -i s/assertEqual/assertNotEqual/ test_cart.py"}),
        "It is fixed.",
        call("run_shell", {"command": "git show HEAD:test_cart.py > test_cart.py"}),
        call("search_files", {"text": r"discounted\(", "regex": True, "glob": "shop/*.py"}),
        call("edit_files", {"edits": edits}),
        call("run_shell", {"command": "python -m unittest -q && git status --short"}),
        "Each price was rounded down.",
    ]
    runpy.run_path(EXAMPLE, run_name="__main__")
    seen = [request["messages"][-1]["content"] for request in server.requests]
    assert "python -m unittest" in server.requests[0]["messages"][0]["content"]
    assert "Add discounts" in seen[1] and "99 != 100" in seen[1]
    assert "AssertionError" in seen[3]
    assert [line.split(":")[0] for line in seen[5].split("\n")] == [
        "shop/cart.py",
        "shop/prices.py",
    ]
    assert len(questions) == 1 and "+    return round(discounted(" in questions[0]
    assert seen[7].endswith("OK\n M shop/cart.py\n M shop/prices.py")
    assert capsys.readouterr().out.startswith("Each price was rounded down.\n")
