import pytest

from bethink import Agent, Call, Context, SetupError, Skills, ToolError
from bethink.testing import ScriptedModel

REFUNDS = "---\nname: refunds\ndescription: Refund an order.\n---\nAsk for the café's receipt.\n"


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def catalog(folders):
    return next(iter(Skills(folders))).instructions.splitlines()[1:]


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "skills/refunds/SKILL.md", REFUNDS)
    write(tmp_path / "skills/refunds/references/limits.md", "At most 50 euros.")
    write(tmp_path / "skills/refunds/.env", "KEY=1")
    write(
        tmp_path / "skills/office/memos/SKILL.md", "---\ndescription: Write a memo.\n---\nBe brief."
    )
    return tmp_path / "skills"


def test_only_names_and_descriptions_are_shown_until_a_skill_is_opened(folder):
    read = Call("read_skill_file", {"name": "refunds", "path": "references/limits.md"})
    model = ScriptedModel([Call("open_skill", {"name": "refunds"}), read, "At most 50 euros."])
    Agent(model, [Skills(folder)]).run("Refund my lamp")
    first, opened, last = model.prompts
    assert first[0].text.count("- memos: Write a memo.\n- refunds: Refund an order.") == 1
    assert "receipt" not in str(first) and "Be brief" not in str(last) and last[0] == first[0]
    assert opened[-1].text == (
        "Ask for the café's receipt.\n\n[Files for read_skill_file: references/limits.md]"
    )
    assert last[-1].text == "1\tAt most 50 euros."


@pytest.mark.parametrize("path", ["../office/memos/SKILL.md", "{outside}", "link", ".env"])
def test_a_skill_reaches_only_its_own_files(folder, tmp_path, path):
    write(outside := tmp_path / "outside.txt", "private")
    (folder / "refunds/link").symlink_to(outside)
    _, read = Skills(folder)
    with pytest.raises(ToolError, match=r"outside the folder|is private"):
        read("refunds", path.format(outside=outside), Context())


def test_an_unknown_name_gives_the_nearest(folder):
    open_skill, _ = Skills(folder)
    with pytest.raises(ToolError, match="nearest are: refunds, memos"):
        open_skill("../refund")


@pytest.mark.parametrize(
    "content",
    [
        REFUNDS.replace("\n", "\r\n").encode("utf-8-sig"),
        REFUNDS.encode("utf-16"),
        "\n" + REFUNDS.replace("---", "--- "),
        REFUNDS.replace("Refund an", ">\n  Refund\n  an"),
        REFUNDS.replace("name: refunds", "name: 'refunds' # mine\nmetadata:\n  version: 1.0"),
    ],
)
def test_a_file_is_read_as_people_save_it(tmp_path, content):
    write(tmp_path / "Refunds (1)/skill.md", content)
    assert catalog(tmp_path) == ["- refunds: Refund an order."]
    assert next(iter(Skills(tmp_path)))("refunds").text == "Ask for the café's receipt."


def test_an_unquoted_colon_and_a_rule_in_the_body_are_text(tmp_path):
    write(tmp_path / "SKILL.md", '---\nname: no\ndescription: Use when: "asked"\n---\nA\n---\nB')
    assert catalog(tmp_path) == ['- no: Use when: "asked"']
    assert next(iter(Skills(tmp_path)))("no").text == "A\n---\nB"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# Refunds", "must begin with YAML front matter"),
        ("---\nname: a\ndescription: b\n", "between two lines"),
        ("---\nname: a\n---\n", "needs a `description`"),
        ("---\ndescription: [a, b]\n---\n", "needs a `description`"),
        ("---\nname: [a]\ndescription: b\n---\n", "needs a `name`"),
        ("---\nname: a\n\tdescription: b\n---\n", "not valid YAML at line 3"),
    ],
)
def test_a_malformed_skill_is_named_with_the_cause(tmp_path, content, cause):
    write(tmp_path / "bad/SKILL.md", content)
    with pytest.raises(SetupError, match=rf"bad/SKILL\.md .*{cause}"):
        Skills(tmp_path)


def test_the_first_of_a_name_is_used_and_manual_skills_are_hidden(folder, tmp_path, caplog):
    write(tmp_path / "mine/a/SKILL.md", REFUNDS.replace("an order", "anything"))
    write(tmp_path / "mine/b/SKILL.md", "---\ndescription: x\ndisable-model-invocation: true\n---")
    (tmp_path / "mine/memos").symlink_to(folder / "office/memos")
    assert catalog(["mine", folder]) == ["- memos: Write a memo.", "- refunds: Refund anything."]
    assert len(caplog.messages) == 1 and "refunds/SKILL.md is ignored" in caplog.text
    assert list(Skills("mine/b")) == []


def test_a_folder_without_skills_is_refused(tmp_path):
    with pytest.raises(SetupError, match=r"no SKILL\.md"):
        Skills(tmp_path)
