import shutil

import pytest

from bethink import Agent, Files, Sandbox
from bethink.testing import ScriptedModel

RULES = "Écrivez les tests d'abord.\nUse tabs."


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def prompt(*tools):
    model = ScriptedModel(["Done."])
    Agent(model, tools, instructions="Be brief.").run("Look.")
    return "\n".join(message.text for message in model.prompts[0])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_it_follows_the_users_instructions(root, encoding):
    (root / "AGENTS.md").write_text(RULES, encoding, newline="\r\n")
    text = prompt(Files(root))
    assert text.index("Be brief.") < text.index(f"\n\n{RULES}")


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bwrap is not installed")
def test_it_is_given_once_and_only_for_a_working_folder(root):
    (root / "AGENTS.md").write_text(RULES)
    sandbox = Sandbox(root)
    assert prompt(sandbox).count(RULES) == prompt(Files(root), sandbox).count(RULES) == 1
    assert RULES not in prompt(Files(root, agents_md=False), Sandbox(root, agents_md=False))
    assert RULES not in prompt(Sandbox(inputs=[root]))


def test_a_long_one_is_truncated(root, caplog):
    (root / "AGENTS.md").write_text("Rule. " * 100_000)
    text = prompt(Files(root))
    assert 32_000 < len(text) < 34_000 and "[Truncated." in text
    assert "truncated" in caplog.text


@pytest.mark.parametrize(
    ("target", "is_read"), [("RULES.md", True), ("../outside", False), (".env", False)]
)
def test_a_link_is_followed_only_to_what_the_agent_may_read(root, target, is_read, caplog):
    (root / target).write_text(RULES)
    (root / "AGENTS.md").symlink_to(target)
    assert (RULES in prompt(Files(root)), "left out" in caplog.text) == (is_read, not is_read)


def test_with_none_nothing_is_added(root):
    assert "AGENTS.md" not in prompt(Files(root))
