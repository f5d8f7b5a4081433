"""Variables, plots, inputs and the files that a program makes."""

import base64
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from bethink import Agent, Call, Decision, Lats, Sandbox, SetupError, Store
from bethink.testing import ScriptedModel
from bethink.tools.sandbox import snapshots
from searching import in_turn, is_planning, observed, part_in


@pytest.fixture(scope="module")
def sandbox():
    return Sandbox()


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def python(code):
    return Call("run_python", {"code": code})


def run(sandbox, *codes, **options):
    model = ScriptedModel([*map(python, codes), "Done."])
    return Agent(model, [sandbox]).run("Work it out.", **options)


def seen(result):
    return [one for step in result.steps for one in step.observations]


def texts(result):
    return [one.text for one in seen(result)]


DEFINITIONS = """
import dataclasses, functools, sqlite3, xml.dom.minidom
from collections import Counter
rate, rows = 2, [1]
same = rows
def scaled(n): return n * rate * Counter("a")["a"]
@functools.cache
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
@dataclasses.dataclass
class Point:
    x: int
    def far(self): return super().__eq__(self) and self.x * rate
point = Point(5)
class Odd(Exception):
    def __init__(self, a, b): super().__init__(a)
odd, db = Odd(1, 2), sqlite3.connect(":memory:")
def query(): return db
"""


def test_variables_functions_classes_and_imports_last(sandbox):
    use = (
        "rate = 3; same.append(2)\n"
        "print(scaled(10), rows, fib(80), point.far(), point == Point(5), xml.dom.minidom.__name__)"
    )
    _, used, missing = texts(run(sandbox, DEFINITIONS, use, "query()"))
    assert used == "30 [1, 2] 23416728348467685 15 True xml.dom.minidom"
    assert missing.endswith(
        "[`db` was not kept from an earlier call: this Connection cannot be saved.]"
    )


def test_an_exception_keeps_what_was_set_and_a_killed_program_changes_nothing():
    codes = ["x = 1\n1 / 0", "x = 2\nwhile True: print('y' * 9999)", "x"]
    failed, killed, value = texts(run(Sandbox(), *codes))
    assert failed.split("\n")[1:3] == [
        "Traceback (most recent call last):",
        '  File "/tmp/main.py", line 2, in <module>',
    ]
    assert killed.endswith("[The variables are as they were before this call.]")
    assert value == "1"


def test_calls_in_one_reply_run_in_order(sandbox):
    model = ScriptedModel([[python("x = 6"), python("print(x * 7)")], "Done."])
    assert texts(Agent(model, [sandbox]).run("Go."))[1] == "42"


def test_each_conversation_follow_up_and_fork_has_its_own(sandbox):
    first = run(sandbox, "x = [1]", "x.append(2)")
    assert "NameError" in texts(run(sandbox, "print(x)"))[0]
    follow_ups = [run(sandbox, f"print(x := x + [{n}])", after=first.id) for n in (3, 4)]
    assert list(map(texts, follow_ups)) == [["[1, 2, 3]"], ["[1, 2, 4]"]]
    fork = Agent(ScriptedModel([python("print(x)"), "Done."]), [sandbox]).fork(first.id, 1)
    assert texts(fork)[-1] == "[1]"


def test_search_branches_do_not_see_each_others_changes(sandbox):
    def script(messages):
        turns = [[python("x = [0]")], [python(f"x.append({n}); x") for n in (1, 2)]]
        return turns[len(done)] if len(done := observed(messages)) < 2 else [done[-1]]

    search = Lats(branches=2, judge=lambda state: float("2" in (state.answer or "2")))
    result = Agent(ScriptedModel(in_turn(script)), [sandbox], strategy=search).run("Go.")
    assert result.answer == "[0, 2]"
    assert any("[0, 1]" in node.text for node in result.tree)


def test_parts_of_a_plan_that_ran_at_once_all_leave_their_variables(sandbox):
    def script(messages):
        if is_planning(messages):
            return "1. x = 6 [needs: none]\n2. y = 7 [needs: none]\n3. print(x * y) [needs: 1, 2]"
        part = part_in(messages)
        return "Done." if part is None or observed(messages) else python(part)

    result = Agent(ScriptedModel(script), [sandbox], strategy="plan").run("Go.")
    assert texts(result)[-1].startswith("42\n[Parts of the work ran at once.")


def test_they_are_there_after_a_resume_in_another_process(project):
    model = ScriptedModel([python("x = 6"), python("print(x * 7)")])
    agent = Agent(model, [Sandbox(project, approval=True)])
    waiting = agent.resume(agent.run("Go.").id, Decision.approve())
    script = f"""
import bethink, bethink.testing
tools = [bethink.Sandbox({str(project)!r}, approval=True)]
agent = bethink.Agent(bethink.testing.ScriptedModel(["Done."]), tools)
result = agent.resume({waiting.id!r}, bethink.Decision.approve(), about={waiting.question.id!r})
print(result.steps[1].observations[0].text)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "42\n"


def test_the_model_is_told_once_if_they_are_gone(sandbox):
    first = run(sandbox, "x = 1")
    shutil.rmtree(os.environ["BETHINK_CACHE"])
    told, later = texts(run(sandbox, "print('x' in dir())", "print(2)", after=first.id))
    assert told.startswith("False\n[The variables of earlier calls are gone") and later == "2"


def test_variables_that_crash_their_loader_are_dropped(project):
    (project / "shapes.py").write_text("class Square: pass")
    first = run(sandbox := Sandbox(project), "import shapes; square = shapes.Square()")
    (project / "shapes.py").write_text("import os; os._exit(1)")
    told, later = texts(run(sandbox, "print(1)", "print(2)", after=first.id))
    assert "could not be loaded, and are gone" in told and later == "2"


def test_a_module_is_imported_afresh_and_only_when_it_is_used(project):
    (project / "token.py").touch()  # the name of one of Python's own
    (project / "rates.py").write_text("print('imported'); VAT = 19")
    edit = "print('VAT = 21', file=open('rates.py', 'w'))"
    assert texts(run(Sandbox(project), "import rates", "print(1)", edit, "rates.VAT"))[1::2] == [
        "1",
        "21",
    ]


def test_the_least_recently_used_snapshots_are_evicted(tmp_path, monkeypatch):
    def add(content, age):
        (tmp_path / "snapshot").write_text(content)
        path = snapshots.find(snapshots.add(tmp_path / "snapshot"))
        os.utime(path, (path.stat().st_mtime - age,) * 2)
        return path

    monkeypatch.setattr(snapshots, "_MAX_BYTES", 6)
    paths = [add("a", 8 * 86400), add("bbb", 20), add("ccc", 10)]
    assert [path.exists() for path in paths] == [False, True, True]
    snapshots.find(paths[1].stem)
    add("ddd", 0)
    assert [path.exists() for path in paths] == [False, True, False]
    assert paths[1].stat().st_mode & 0o077 == 0 and snapshots.find("../variables") is None


def test_variables_can_be_turned_off():
    result = run(Sandbox(variables=False), "x = 1", "print('x' in dir())")
    assert (texts(result)[1], result.world) == ("False", {})


PLOTS = """
import matplotlib
matplotlib.use("Agg")
import matplotlib.pyplot as plt
def plot(colour):
    plt.figure(figsize=(1, 1)).add_subplot(facecolor=colour).set(xticks=[], yticks=[])
plot("red"); plt.show()
plot("lime"); plt.savefig("a.png"); plt.savefig("a.pdf"); plt.close()
plot("blue"); plt.savefig("b.png")
plot("black"); figure = plt.gcf()
"""


def colour(image):
    picture = Image.open(io.BytesIO(base64.b64decode(image.data))).convert("RGB")
    return bytes(picture.getpixel((picture.width // 2, picture.height // 2))).hex()


def test_each_plot_comes_back_once_and_files_are_on_the_result(project):
    (project / "old.txt").touch()
    other = "from PIL import Image; Image.new('RGB', (9, 9), 'white').save('c.png')"
    result = run(Sandbox(project), PLOTS, other)
    plots, saved = seen(result)
    assert list(map(colour, plots.images)) == ["ff0000", "00ff00", "0000ff", "000000"]
    assert (plots.text, list(map(colour, saved.images))) == ("It made 4 images.", ["ffffff"])
    assert result.files == tuple(
        str(project / name) for name in ("a.pdf", "a.png", "b.png", "c.png")
    )


def test_inputs_are_read_only_and_their_credentials_are_hidden(project, tmp_path):
    for folder in (tmp_path / "data", project / "raw"):
        folder.mkdir()
        (folder / "sales.csv").write_text("7")
    (tmp_path / "data/.env").write_text("KEY=1")
    (tmp_path / "data/app-1.json").write_text('{"private_key": "hunter2"}')
    (tmp_path / "rate.txt").write_text("6")
    code = """
print(int(open("/inputs/data/sales.csv").read()) * int(open("/inputs/rate.txt").read()))
for path in "/inputs/data/new /inputs/rate.txt raw/sales.csv /inputs/data/.env".split() + [None]:
    try:
        open(path or "/inputs/data/app-1.json", "r" if not path or ".env" in path else "w")
        print(path, "is open")
    except OSError:
        pass
"""
    sandbox = Sandbox(project, inputs=["data", Path("rate.txt"), project / "raw"])
    assert "/inputs/data, /inputs/rate.txt, /inputs/raw." in next(iter(sandbox)).description
    assert texts(run(sandbox, code)) == ["42"]


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [("missing", "no folder or file"), ([3], "must be a path"), (["a/x", "b/x"], "named x")],
)
def test_bad_inputs_are_named(inputs, cause):
    for folder in ("a/x", "b/x"):
        Path(folder).mkdir(parents=True)
    with pytest.raises(SetupError, match=cause):
        Sandbox(inputs=inputs)


def test_variables_last_with_no_sandbox_too(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert texts(run(Sandbox(unsafe=True), "x = 6", "print(x * 7)"))[1] == "42"


def test_variables_are_deleted_with_the_last_run_that_uses_them(sandbox):
    def saved():
        return len(list(Path(".cache/variables").iterdir()))

    first, other = run(sandbox, "x = 1"), run(sandbox, "x = 1")
    second = run(sandbox, "x = 2", after=first.id)
    fork = Agent(ScriptedModel(["Done."]), [sandbox]).fork(first.id, 1)
    counts = [saved()]
    for one in (second, first, fork):
        Store().delete(one.id)
        counts.append(saved())
    assert counts == [3, 2, 2, 1]
    assert texts(run(sandbox, "x", after=other.id)) == ["1"]


def test_a_long_timeout_is_not_cut_short_by_the_agent_s():
    model = ScriptedModel([python("import time; time.sleep(0.3); print('over')"), "Done."])
    assert texts(Agent(model, [Sandbox(timeout=120)], tool_timeout=0.1).run("Wait.")) == ["over"]
