import asyncio
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from bethink import Sandbox, SetupError


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=True, capture_output=True)


def commit(folder, message, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "-A")
    git(folder, "commit", "-m", message)


@pytest.fixture
def project(tmp_path):
    (project := tmp_path / "my project").mkdir()
    git(project, "init", "-b", "main")
    commit(project, "First", {"app.py": "one\n"})
    return project


def shell(folder, **options):
    *_, run_shell = Sandbox(folder, shell=True, **options)
    return lambda command: asyncio.run(run_shell(command))


def test_git_reads_the_repository_and_cannot_change_it(project):
    run = shell(project)
    seen = run("echo two > app.py; git status --short; git diff | tail -2; git log --format=%s")
    assert (seen.text, seen.files) == (" M app.py\n-one\n+two\nFirst", (str(project / "app.py"),))
    for command in ("git add app.py", "git branch other", "touch .git/hook", "mv .git old"):
        assert run(command).error
    commit(project, "Second", {})
    assert run("git log --format=%s; git status --short").text == "Second\nFirst"


def test_no_credentials_come_out_of_git(project):
    commit(project, "Old", {"old/.env": "A=hunter2-old", ".aws/config": "hunter2-aws"})
    git(project, "rm", "old/.env")
    key = '{"private_key": "hunter2-key"}'
    commit(project, "New", {".env": "A=hunter2", "app-1.json": key, "empty": "", ".npmrc": ""})
    (project / "id_rsa").write_text("hunter2-staged")
    git(project, "add", "id_rsa")
    git(project, "reset")
    git(project, "remote", "add", "origin", "https://me:hunter2@example.com/app.git")
    git(project, "gc")
    run = shell(project)
    history = run("git log -p --all && git diff HEAD && git show HEAD:empty && git status -suno")
    assert not history.error and history.text.endswith("+one")
    assert "+[This file is private.]" in history.text
    everything = run(
        "git --no-replace-objects cat-file --batch-all-objects --batch | tr -d '\\0'; "
        "git remote -v; grep -rah hunter . ; cat .env app-1.json"
    )
    assert "Old" in everything.text and "hunter2" not in everything.text + history.text


def test_a_worktree_has_git_but_a_planted_link_to_a_repository_does_not(project, tmp_path):
    git(project, "worktree", "add", "-b", "fix", tmp_path / "tree")
    assert shell(tmp_path / "tree")("git status -sb; git log --format=%s").text == "## fix\nFirst"
    (tmp_path / "other").mkdir()
    (tmp_path / "other/.git").write_text((tmp_path / "tree/.git").read_text())
    assert shell(tmp_path / "other")("git log").error


def test_the_host_runs_nothing_that_the_repository_names(project, tmp_path):
    hook = project / ".git/hooks/post-index-change"
    commit(project, "Private", {".env": "A=1"})
    hook.write_text(f"#!/bin/sh\ntouch '{tmp_path}/ran'")
    hook.chmod(0o755)
    git(project, "config", "core.fsmonitor", f"touch '{tmp_path}/ran'")
    assert shell(project)("git status -sb").text == "## main"
    assert not (tmp_path / "ran").exists()


def test_a_repository_that_cannot_be_copied_leaves_the_shell_working(project, monkeypatch):
    monkeypatch.setattr("bethink.tools.sandbox.git.COPY_SECONDS", 0)
    assert shell(project)("cat app.py").text.startswith("one\n[git cannot be used here: the repo")


@pytest.mark.parametrize("place", ["my project/.venv", "elsewhere"])
def test_the_projects_venv_works_with_its_scripts_and_editable_installs(project, tmp_path, place):
    venv.create(environment := tmp_path / place, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": environment}))
    (packages / "__editable__.shop.pth").write_text(str(project / "src"))
    commit(project, "Shop", {"src/shop.py": "print(42)", ".gitignore": ".venv"})
    script = environment / "bin/check"
    script.write_text(f"#!/bin/sh\nexec '{environment}/bin/python' -c 'import shop'")
    script.chmod(0o755)
    run = shell(project, venv=environment if place == "elsewhere" else None)
    seen = run("check; python -c 'import socket, shop; print(socket.gethostbyname(\"localhost\"))'")
    assert (seen.text, seen.files) == ("42\n42\n127.0.0.1", ())


def test_a_rewritten_venv_uncovers_nothing(project, tmp_path):
    (tmp_path / "home/bin").mkdir(parents=True)
    (tmp_path / "home/bin/python").write_text("mine")
    (project / ".venv/bin").mkdir(parents=True)
    (project / ".venv/bin/python").symlink_to(tmp_path / "home/bin/python")
    (project / ".venv/lib").symlink_to(tmp_path / "home/bin")
    (project / ".venv/pyvenv.cfg").write_text(f"home = {tmp_path}/home/bin")
    seen = shell(project)(f"echo ran; cat {tmp_path}/home/bin/python .venv/lib/python")
    assert "ran" in seen.text and "mine" not in seen.text


def test_a_bad_venv_is_named(project):
    with pytest.raises(SetupError, match="not a virtual environment"):
        Sandbox(project, shell=True, venv=project)
    with pytest.raises(SetupError, match="shell=True"):
        Sandbox(project, venv=project)
