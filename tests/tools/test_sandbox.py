"""Real bubblewrap throughout. Every program here is bounded, and would be harmless outside it."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import uuid
import venv
from contextlib import suppress
from pathlib import Path

import pytest

import bethink
from bethink import Call, Sandbox, SetupError
from bethink.testing import ScriptedModel

SLEEPERS = """
import subprocess
started = []
try:
    for _ in range(200):
        started.append(subprocess.Popen(["sleep", "20"]))
except BlockingIOError:
    print(len(started))
"""
SHARED_OUT = """
import os, time
os.fork(), os.fork()
held = b"x" * 40 * 2**20
time.sleep(20)
"""


@pytest.fixture(scope="module")
def sandbox():
    return Sandbox()


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def run(sandbox, code, language="python"):
    return asyncio.run(sandbox._execute(code, language))


def attempts(*statements):
    """A program that prints, for each statement, whether it was allowed."""
    return f"""
import os, socket
for statement in {statements!r}:
    try:
        exec(statement)
        print("allowed")
    except OSError:
        print("refused")
"""


def with_child(mark):
    """A program that starts a child in a new session, which `is_running(mark)` finds."""
    child = [sys.executable, "-c", "import time; time.sleep(60)", mark]
    return f"import subprocess, time; subprocess.Popen({child!r}, start_new_session=True)\n"


def is_running(mark):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if mark.encode() in path.read_bytes():
                return True
    return False


def test_a_model_reads_output_and_failures(sandbox):
    codes = ["print('é', 6 * 7)", "print('so far'); 1 / 0", "pass", "input()"]
    model = ScriptedModel([[Call("run_python", {"code": code}) for code in codes], "Done."])
    assert bethink.Agent(model, [sandbox]).run("Try them.").status == "done"
    good, bad, quiet, asking = (message.text for message in model.prompts[1][-4:])
    assert good == "é 42"
    assert bad.startswith("It failed with exit code 1.\nso far\nTraceback")
    assert "ZeroDivisionError" in bad
    assert "printed nothing" in quiet
    assert "EOFError" in asking


def test_ordinary_programs_work(sandbox):
    code = """
import asyncio, multiprocessing, sqlite3, ssl, sys, pydantic
asyncio.run(asyncio.to_thread(print, "thread"))
with multiprocessing.get_context("fork").Pool(2) as pool:
    open("/dev/stdout", "w").write(str(pool.map(abs, [-1, -2])))
sys.exit(3)
"""
    outcome = run(sandbox, code)
    assert (outcome.exit_code, outcome.output, outcome.stopped) == (3, "thread\n[1, 2]", None)


def test_rust_runs_or_says_why_it_does_not_compile(sandbox):
    if "run_rust" not in [tool.name for tool in sandbox]:
        assert not Path("~/.cargo/bin/rustc").expanduser().exists()
        pytest.skip("rustc is not installed")
    _, run_rust = sandbox
    assert asyncio.run(run_rust('fn main() { println!("{}", 6 * 7); }')).text == "42"
    failure = asyncio.run(run_rust('fn main() { let n: i32 = "x"; }'))
    assert failure.error and "mismatched types" in failure.text


def test_without_rustc_there_is_only_python(monkeypatch):
    monkeypatch.setattr("bethink.tools.sandbox.languages.rust", lambda: None)
    sandbox = Sandbox(approval=True)
    assert [(tool.name, tool.approval) for tool in sandbox] == [("run_python", True)]
    with pytest.raises(SetupError, match="rust cannot be run here"):
        run(sandbox, "", "rust")


def test_with_no_folder_no_file_is_kept(sandbox):
    assert next(iter(sandbox)).effect == "world"
    code = "import os; print(os.listdir()); open('note', 'w').close()"
    assert [(o.exit_code, o.output) for o in (run(sandbox, code), run(sandbox, code))] == [
        (0, "[]\n")
    ] * 2


def test_with_a_folder_the_code_works_in_it(project):
    (project / "helper.py").write_text("ANSWER = 42")
    sandbox = Sandbox(project)
    assert {tool.effect for tool in sandbox} == {"external"}
    run(sandbox, "import helper; print(helper.ANSWER, file=open('helper.py', 'w'))")
    assert [(file.name, file.read_text()) for file in project.iterdir()] == [("helper.py", "42\n")]


def test_the_same_program_may_be_run_again(project):
    code = "log = open('log', 'a'); log.write('x'); print(log.tell())"
    model = ScriptedModel([Call("run_python", {"code": code})] * 2 + ["Done."])
    result = bethink.Agent(model, [Sandbox(project)]).run("Run it twice")
    assert [step.observations[0].text for step in result.steps[:2]] == ["1", "2"]


def test_no_other_file_is_in_reach(project, tmp_path):
    (tmp_path / "secret").write_text("mine")
    (project / "link").symlink_to(tmp_path / "secret")
    reads = (f"open({path!r})" for path in (str(tmp_path / "secret"), "../secret", "link"))
    read_only = "import sys; print(all(os.statvfs(p).f_flag & os.ST_RDONLY for p in {}))".format(
        "['/', '/usr/lib', '/dev', '/proc', os.__file__, sys.prefix + '/bin']"
    )
    output = run(Sandbox(project), attempts(*reads) + read_only).output
    assert output.split() == ["refused"] * 3 + ["True"]


def test_what_lies_in_or_above_a_venv_is_not_shown(project, tmp_path, monkeypatch):
    venv.create(project, symlinks=True)
    secrets = [project / ".env", project / "settings.py", tmp_path / ".env"]
    for secret in secrets:
        secret.write_text("KEY=1")
    # As when Python was installed by a tool that links to it from a folder of commands.
    (tmp_path / "python").symlink_to(Path(sys.executable).resolve())
    (project / "bin/linked").symlink_to(tmp_path / "python")
    monkeypatch.setattr(sys, "prefix", str(project))
    monkeypatch.setattr(sys, "executable", str(project / "bin/linked"))
    code = attempts(*(f"open({str(path)!r})" for path in [project / "pyvenv.cfg", *secrets]))
    assert run(Sandbox(), code).output.split() == ["allowed"] + ["refused"] * 3


def test_git_and_env_are_covered_at_any_depth(project):
    for name in (".git/config", ".env", "node_modules/api/.env.local", ".env.example"):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("KEY=1")
    code = attempts(
        "open('.env.example')",
        "open('.env')",
        "open('node_modules/api/.env.local')",
        "open('.git/config')",
        "open('.git/hook', 'w')",
        "os.rename('.env', 'moved')",
    )
    assert run(Sandbox(project), code).output.split() == ["allowed"] + ["refused"] * 5


def test_file_tools_do_not_follow_a_link_that_code_planted(project, tmp_path):
    (tmp_path / "secret").write_text("mine")
    sandbox = Sandbox(project)
    run(sandbox, f"import os; os.symlink({str(tmp_path)!r}, '.git'); os.symlink('..', 'up')")
    assert run(sandbox, attempts("open('.git/secret')")).output == "refused\n"
    read_file = next(tool for tool in bethink.Files(project) if tool.name == "read_file")
    with pytest.raises(bethink.ToolError, match="outside the folder"):
        read_file("up/secret", bethink.Context())


def test_the_environment_is_not_inherited(sandbox, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    code = """
import glob
for path in glob.glob("/proc/[0-9]*/environ"):
    try:
        print(open(path).read())
    except OSError:
        pass
"""
    output = run(sandbox, code).output
    assert "PATH=" in output and "hunter2" not in output


def test_there_is_no_network(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"socket.create_connection({listener.getsockname()}, 5).close()"
        exec(connect)
        assert run(sandbox, attempts(connect)).output == "refused\n"


def test_the_filter_refuses_uncounted_memory_and_new_namespaces(sandbox):
    made = "import ctypes; os.fstat(ctypes.CDLL(None).memfd_create(b'x', 0))"  # os may lack it
    exec(f"import os; {made}")
    code = attempts(made) + "print(os.system('unshare -U true 2>&1'))"
    output = run(sandbox, code).output
    assert output.startswith("refused\nunshare: unshare failed: Function not implemented")


def test_a_time_out_kills_everything_and_keeps_the_output():
    mark = uuid.uuid4().hex
    run_python, *_ = Sandbox(timeout=3)
    seen = asyncio.run(run_python(with_child(mark) + "print('begun'); time.sleep(60)"))
    assert (seen.text, seen.error) == ("It was stopped after 3 s, the limit on time.\nbegun", True)
    assert not is_running(mark)


def test_a_child_does_not_outlive_a_program_that_ends(sandbox):
    mark = uuid.uuid4().hex
    assert run(sandbox, with_child(mark)).exit_code == 0
    assert not is_running(mark)


def test_cancelling_kills_everything(sandbox):
    mark = uuid.uuid4().hex

    async def cancel_once_started():
        task = asyncio.create_task(sandbox._execute(with_child(mark) + "time.sleep(60)"))
        while not (is_running(mark) or task.done()):
            await asyncio.sleep(0.02)
        task.cancel()
        await asyncio.wait([task], timeout=10)
        return task.cancelled(), is_running(mark)

    assert asyncio.run(cancel_once_started()) == (True, False)


def test_memory_is_limited_for_each_process_and_for_all_together():
    sandbox = Sandbox(memory=100)
    assert "MemoryError" in run(sandbox, "b'x' * 200 * 2**20").output
    outcome = run(sandbox, SHARED_OUT)
    assert (outcome.exit_code, outcome.stopped) == (None, "memory")


def test_each_sandbox_has_its_own_count_of_processes(sandbox):
    async def both():
        code = SLEEPERS + "import time; time.sleep(1)"
        return await asyncio.gather(sandbox._execute(code), sandbox._execute(code))

    assert [55 < int(outcome.output) < 64 for outcome in asyncio.run(both())] == [True, True]


def test_the_limits_hold_for_an_ordinary_user():
    if os.getuid() != 0:
        pytest.skip("all the other tests have just run as an ordinary user")
    script = f"""
import asyncio, json, os, sys, bethink
asyncio.run(bethink.Sandbox()._execute(""))  # imports all that it needs while it still can
sys.executable, sys.prefix, sys.base_prefix = "/usr/bin/python3", "/usr", "/usr"
os.chdir("/"), os.setgroups([]), os.setgid(54321), os.setuid(54321)
sandbox = bethink.Sandbox(memory=100)
codes = ["import os; print(os.getuid())", {SLEEPERS!r}, {SHARED_OUT!r}]
print(json.dumps([vars(asyncio.run(sandbox._execute(code))) for code in codes]))
"""
    said = subprocess.check_output([sys.executable, "-c", script], env={"PATH": "/usr/bin:/bin"})
    user, processes, memory = json.loads(said)
    assert user["output"] == "54321\n"
    assert 55 < int(processes["output"]) < 64
    assert memory["stopped"] == "memory"


def test_disk_is_limited(sandbox, project):
    fill = "os.posix_fallocate(os.open({!r}, os.O_CREAT | os.O_RDWR), 0, 150 * 2**20)".format
    assert run(sandbox, attempts(fill("a"), fill("b"))).output.split() == ["allowed", "refused"]
    grow = "open('sparse', 'w').truncate({} * 2**20)".format
    output = run(Sandbox(project), attempts(grow(200), grow(300))).output
    assert output.split() == ["allowed", "refused"]


def test_output_and_code_are_limited(sandbox):
    outcome = run(sandbox, "for _ in range(5000): print('x' * 999)")
    assert (outcome.stopped, len(outcome.output)) == ("output", 2**20)
    assert run(sandbox, "#" * 900_000 + "\nprint(1)").output == "1\n"
    with pytest.raises(bethink.ToolError, match="longer than 1,000,000"):
        run(sandbox, "#" * 1_000_001)


def test_with_no_sandbox_it_refuses_and_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match=r"apt install bubblewrap.*unsafe=True"):
        Sandbox()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(SetupError, match=r"No permissions.*user namespaces"):
        Sandbox()
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    with pytest.raises(SetupError, match="needs Linux"):
        Sandbox()


def test_opting_out_warns_and_still_limits_time(tmp_path, monkeypatch, caplog):
    assert {tool.effect for tool in Sandbox(unsafe=True, variables=False)} == {"read"}
    assert caplog.text == ""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SHOP_KEY", "hunter2")
    sandbox = Sandbox(unsafe=True, timeout=2)
    assert "no sandbox" in caplog.text
    assert {(tool.effect, tool.once) for tool in sandbox} == {("external", None)}
    outcome = run(sandbox, "import os, time; print(os.getenv('SHOP_KEY')); time.sleep(60)")
    assert (outcome.output, outcome.stopped) == ("None\n", "time")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"folder": "missing"}, "no folder at missing"),
        ({"folder": ""}, "must be a path"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": None}, "timeout"),
        ({"memory": 2**30}, "megabytes"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(SetupError, match=cause):
        Sandbox(**options)
