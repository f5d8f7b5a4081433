import os

import pytest

from bethink import Agent, Call, Decision, Files
from bethink.testing import ScriptedModel

CODE = (
    "def total(prices):\n    return sum(prices)\n\ndef mean(prices):\n    return sum(prices) / 2\n"
)


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "project").mkdir()
    (root / "a.py").write_text(CODE)
    (root / "b.py").write_bytes(b"one\r\ntwo\r\n")
    return root


def edits(*triples):
    return Call("edit_files", {"edits": [{"path": p, "old": o, "new": n} for p, o, n in triples]})


def run(root, call, **options):
    agent = Agent(ScriptedModel([call, "Done."]), [Files(root, **options)])
    return agent, agent.run("Edit it.")


def contents(root):
    return {file.name: file.read_bytes() for file in root.iterdir()}


def test_edits_build_on_each_other_and_their_files_are_on_the_result(root):
    call = edits(("b.py", "one", "1"), ("a.py", "/ 2", "/ 3"), ("./b.py", "1\ntwo", "1\n2"))
    _, result = run(root, call)
    assert contents(root) == {"a.py": CODE.replace("2", "3").encode(), "b.py": b"1\r\n2\r\n"}
    assert sorted(result.files) == [str(root / "a.py"), str(root / "b.py")]


@pytest.mark.parametrize("fault", ["mismatch", "read-only", "full disk"])
def test_if_one_edit_fails_none_is_made(root, fault, monkeypatch):
    def sync(descriptor):
        if os.fstat(descriptor).st_size == len(b"1\r\ntwo\r\n"):
            raise OSError(28, "No space left on device")

    before = contents(root)
    if fault == "read-only":
        (root / "b.py").chmod(0o444)
    if fault == "full disk":
        monkeypatch.setattr(os, "fsync", sync)
    old = "three" if fault == "mismatch" else "one"
    _, result = run(root, edits(("a.py", "/ 2", "/ 3"), ("b.py", old, "1")))
    causes = {"mismatch": "Edit 2 of 2, in b.py", "read-only": "read-only", "full disk": "No space"}
    assert causes[fault] in result.steps[0].observations[0].text
    assert (contents(root), result.files) == (before, ())


@pytest.mark.parametrize(
    ("old", "help"),
    [
        ("def mean(prices):\n\treturn sum", "only in spaces, tabs or line breaks"),
        ("def mean(price):\n    return sum(price) / 2", ":\n4\tdef mean(prices):\n5\t    return"),
        ("4\tdef mean(prices):\n5\t    return", "Leave out the line numbers"),
        ("sum(prices)", "at lines 2, 5"),
        ("import numpy", "Nothing like it"),
        ("\n\n\n", "Nothing like it"),
    ],
)
def test_a_passage_that_does_not_match_is_explained(root, old, help):
    _, result = run(root, Call("edit_file", {"path": "a.py", "old": old, "new": "x"}))
    assert help in result.steps[0].observations[0].text


def test_the_approval_shows_a_diff_and_changes_nothing(root):
    (root / "long").write_text("".join(f"line {n}\n" for n in range(1, 20_001)))
    before = contents(root)
    call = edits(("long", "line 10000\n", "middle\n"), ("b.py", "two", "2"))
    agent, result = run(root, call, approval=True)
    assert result.question.text.endswith(
        "--- a/long\n+++ b/long\n@@ -9997,7 +9997,7 @@\n line 9997\n line 9998\n line 9999\n"
        "-line 10000\n+middle\n line 10001\n line 10002\n line 10003\n"
        "--- a/b.py\n+++ b/b.py\n@@ -1,2 +1,2 @@\n one\n-two\n+2"
    )
    assert contents(root) == before
    agent.resume(result.id, Decision.approve())
    assert (root / "b.py").read_bytes() == b"one\r\n2\r\n"


@pytest.mark.parametrize(
    ("call", "shown"),
    [
        (Call("write_file", {"path": "c", "text": "x"}), "/dev/null\n+++ b/c\n@@ -0,0 +1 @@\n+x"),
        (Call("write_file", {"path": "b.py", "text": "x"}), "-one\n-two\n+x"),
        (Call("edit_file", {"path": "b.py", "old": "six", "new": "x"}), "it would fail"),
        (Call("write_file", {"path": ".env", "text": "x"}), "it would fail: .env is private"),
    ],
)
def test_every_change_has_a_preview(root, call, shown):
    (root / ".env").write_text("KEY=hunter2")
    question = run(root, call, approval=True)[1].question.text
    assert shown in question and "hunter2" not in question
