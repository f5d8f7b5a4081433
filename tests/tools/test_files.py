import asyncio
import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import bethink
from bethink import Call, Context, Files
from bethink.testing import ScriptedModel
from bethink.tools.files.textfile import TextFile
from bethink.tools.folder import Folder
from direct_call import execute


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project-secret").write_text("secret")
    return tmp_path / "project"


@pytest.fixture
def use(root):
    tools = {tool.name: tool for tool in Files(root)}
    return lambda name, **args: asyncio.run(execute(tools[name], Call(name, args), Context(), 10))


def put(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def every_use(use, path):
    return [
        use("read_file", path=path),
        use("write_file", path=path, text="changed"),
        use("edit_file", path=path, old="secret", new="changed"),
        use("edit_files", edits=[{"path": path, "old": "secret", "new": "changed"}]),
        use("list_files", path=path),
    ]


def test_write_list_read_and_edit(use, root):
    use("write_file", path="src/app.py", text="a = 1\nb = 2\n")
    use("edit_file", path="src/app.py", old="b = 2", new="b = 3")
    assert use("list_files").text == "src/"
    assert use("list_files", path="src").text == "src/app.py (12 bytes)"
    seen = use("read_file", path=str(root / "src/../src/app.py"))
    assert (seen.text, seen.sources[0].location) == ("1\ta = 1\n2\tb = 3", "src/app.py")


def test_paging_gives_every_line_once(use, root):
    lines = [f"line {n} " + "x" * (n % 90) for n in range(300)]
    put(root, {"long.txt": "\n".join(lines)})
    start, seen = 1, []
    while start:
        page = use("read_file", path="long.txt", start=start).text
        assert len(page) <= Context().room
        seen += re.findall(r"^\d+\t(.*)", page, re.M)
        start = (more := re.search(r"start=(\d+)", page)) and int(more[1])
    assert seen == lines
    assert "past the end" in use("read_file", path="long.txt", start=301).text


def test_images_are_shown_and_other_data_is_refused(use, root):
    (root / "plot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(30))
    (root / "data.bin").write_bytes(bytes(range(256)))
    (root / "huge.log").touch()
    os.truncate(root / "huge.log", 21 * 2**20)
    assert use("read_file", path="plot.png").images[0].media_type == "image/png"
    assert "is not text" in use("read_file", path="data.bin").text
    assert "limit of 20 MB" in use("read_file", path="huge.log").text


def test_search(use, root):
    files = {"a.py": "x\n  Total (net)\n", "b/c.py": "total (net)", "node_modules/d": "total (net)"}
    put(root, files | {"wide.js": "y" * 9000 + "needle" + "y" * 9000, "many": "again\n" * 2000})
    assert use("search_files", text="TOTAL (").text == "a.py:2: Total (net)\nb/c.py:1: total (net)"
    assert use("search_files", text="total", path="node_modules").text.startswith("node_modules/d")
    assert use("search_files", text="needle").text == f"wide.js:1: {'y' * 100}needle{'y' * 100}"
    assert use("search_files", text=".*").text == "No line holds that text."
    many = use("search_files", text="again", path="many").text
    assert many.endswith("Narrow the search.]") and len(many) <= Context().room


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "mark", "words"),
    [
        ("utf-8", "", "café 日本"),
        ("utf-8", "\ufeff", "café"),
        ("utf-16-le", "\ufeff", "café"),
        ("utf-16-be", "\ufeff", "café"),
        ("utf-16-le", "", "café"),
        ("utf-32-le", "\ufeff", "café"),
        ("cp1252", "", "un café coûte 3 €"),
        ("cp932", "", "これは日本語で書かれた文章です。東京の天気は晴れです。"),
    ],
)
def test_encoding_and_line_ends_are_kept(use, root, encoding, mark, words, end):
    def saved(*lines):
        return (mark + "".join(line + end for line in lines)).encode(encoding)

    (root / "f").write_bytes(saved(words, "one", "two"))
    assert use("read_file", path="f").text == f"1\t{words}\n2\tone\n3\ttwo"
    use("edit_file", path="f", old="one\ntwo", new="1\n2\n3")
    assert (root / "f").read_bytes() == saved(words, "1", "2", "3")
    use("write_file", path="f", text=f"new\n{words}\n")
    assert (root / "f").read_bytes() == saved("new", words)


@given(*[st.binary(max_size=30)] * 2)
def test_an_edit_keeps_every_other_byte_or_is_refused(tmp_path_factory, before, after):
    file = tmp_path_factory.mktemp("edit") / "notes.txt"
    file.write_bytes(before + b" <old> " + after)
    *_, edit_file = Files(file.parent)
    try:
        edit_file("notes.txt", "<old>", "<new>")
    except bethink.ToolError:
        assert file.read_bytes() == before + b" <old> " + after
    else:
        assert file.read_bytes() == before + b" <new> " + after


@pytest.mark.parametrize(("encoding", "shown"), [("utf-8", "éàü ñöç\ufffd"), ("cp1257", "šąla")])
def test_a_given_encoding_is_used_where_a_file_is_not_unicode(root, encoding, shown):
    content = shown.replace("\ufffd", "\udcff").encode(encoding, "surrogateescape") + b" old"
    (root / "f").write_bytes(content)
    (root / "unicode").write_text("café", "utf-16")
    _, _, read_file, *_, edit_file = Files(root, encoding=encoding)
    assert read_file("f", Context()).text == f"1\t{shown} old"
    assert read_file("unicode", Context()).text == "1\tcafé"
    edit_file("f", "old", "new")
    assert (root / "f").read_bytes() == content.replace(b"old", b"new")
    with pytest.raises(bethink.SetupError, match="no text encoding named 'hex'"):
        Files(root, encoding="hex")


@pytest.mark.parametrize(
    "text",
    ["plain", "\x1b[31mplain\x1b[0m", "BM plain", "\fplain", "x" * 300_000 + "plain"],
    ids=len,
)
def test_an_ascii_file_is_saved_as_utf8(use, root, text):
    (root / "f").write_text(text)
    use("edit_file", path="f", old="plain", new="café 日本")
    use("edit_file", path="f", old="日本", new="東京")
    assert (root / "f").read_text("utf-8") == text.replace("plain", "café 東京")


@given(*[st.text("a\r\n", max_size=8)] * 3)
def test_an_edit_changes_nothing_around_it(before, inside, after):
    file = TextFile(f"{before}<{inside}>{after}")
    old = re.sub("\r\n?", "\n", f"<{inside}>")
    assert file.with_edit(old, "new").text == f"{before}new{after}"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("tea", "x", "not in the file"),
        ("aa", "x", "more than once"),
        ("", "x", "text to replace"),
        ("café", "日本", "f is in cp1252, which has no '日'"),
    ],
)
def test_a_bad_edit_changes_nothing(use, root, old, new, cause):
    (root / "f").write_bytes(b"caf\xe9 aaa")
    seen = use("edit_file", path="f", old=old, new=new)
    assert seen.error and cause in seen.text
    assert (root / "f").read_bytes() == b"caf\xe9 aaa"


@pytest.mark.parametrize("new", ["import os\nimport re", "import re\nimport os", "import re"])
def test_a_repeated_edit_changes_the_file_once(use, root, new):
    put(root, {"f": "import os\npass\n"})
    errors = [use("edit_file", path="f", old="import os", new=new).error for _ in range(2)]
    assert errors == [False, True]
    assert (root / "f").read_text() == f"{new}\npass\n"


def test_a_change_that_was_undone_can_be_made_again(root):
    def write(text):
        return Call("write_file", {"path": "f", "text": text})

    model = ScriptedModel([write("on"), write("off"), write("on"), "Done."])
    assert bethink.Agent(model, [Files(root)]).run("Toggle it.").status == "done"
    assert (root / "f").read_text() == "on"


def test_a_failed_write_leaves_the_old_file_and_no_other(use, root, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    put(root, {"f": "old"})
    monkeypatch.setattr(os, "fsync", full)
    assert use("write_file", path="f", text="new").text == "Error: f: No space left on device."
    assert [(file.name, file.read_text()) for file in root.iterdir()] == [("f", "old")]


def test_permissions_are_kept_and_heeded(use, root):
    put(root, {"run.sh": "old", "frozen": "old"})
    (root / "run.sh").chmod(0o750)
    (root / "frozen").chmod(0o444)
    assert not use("edit_file", path="run.sh", old="old", new="new").error
    assert (root / "run.sh").stat().st_mode & 0o777 == 0o750
    assert "read-only" in use("write_file", path="frozen", text="new").text


@pytest.mark.parametrize("path", ["../project-secret", "{}", "link", "up/project-secret", "broken"])
def test_no_path_leads_out(use, root, path):
    outside = root.with_name("project-secret")
    (root / "link").symlink_to(outside)
    (root / "up").symlink_to("..")
    (root / "broken").symlink_to(root.with_name("new"))
    for seen in every_use(use, path.format(outside)):
        assert "outside the folder" in seen.text
    assert use("search_files", text="secret").text == "No line holds that text."
    assert outside.read_text() == "secret" and not root.with_name("new").exists()


def test_a_link_within_the_folder_is_followed(use, root):
    put(root, {"real": "old"})
    (root / "link").symlink_to("real")
    use("edit_file", path="link", old="old", new="new")
    assert (root / "link").is_symlink() and (root / "real").read_text() == "new"


def test_a_link_planted_after_the_check_is_not_followed(root):
    folder = Folder(root)
    paths = [folder.locate("sub/project-secret"), folder.locate("file")]
    (root / "sub").symlink_to("..")
    (root / "file").symlink_to("../project-secret")
    for path in paths:
        for attempt in (folder.read, folder.entries, lambda path: folder.write({path: b"new"})):
            with pytest.raises((OSError, bethink.ToolError)):
                attempt(path)
    assert Path("project-secret").read_text() == "secret"


@pytest.mark.parametrize("path", [".env", "api/.env.local", ".ENV", ".git/hooks/new", "alias"])
def test_git_and_env_are_private(use, root, path):
    put(root, dict.fromkeys([".env", "api/.env.local", ".git/config", ".env.example"], "secret"))
    (root / "alias").symlink_to(".env")
    for seen in every_use(use, path):
        assert "is private" in seen.text
    assert use("search_files", text="secret").text == ".env.example:1: secret"
    assert use("list_files").text == ".env.example (6 bytes)\nalias (a link)\napi/"


@pytest.mark.parametrize("path", ["pipe", "pipe/x", "loop", "a\0b", "x" * 300, "x/" * 3000])
def test_what_is_no_file_is_an_error_and_no_hang(use, root, path):
    os.mkfifo(root / "pipe")
    (root / "loop").symlink_to("loop")
    for seen in every_use(use, path):
        assert seen.error and str(root) not in seen.text
    assert use("search_files", text="x").text == "No line holds that text."


def test_edits_made_at_once_are_all_kept(root):
    put(root, {"f": "".join(f"<{n}>" for n in range(12))})
    edits = [Call("edit_file", {"path": "f", "old": f"<{n}>", "new": "."}) for n in range(12)]
    bethink.Agent(ScriptedModel([edits, "Done."]), [Files(root)]).run("Edit it.")
    assert (root / "f").read_text() == "." * 12


def test_approval_holds_changes_and_read_only_offers_none(root):
    model = ScriptedModel([Call("list_files", {}), Call("write_file", {"path": "f", "text": "x"})])
    result = bethink.Agent(model, [Files(root, approval=True)]).run("Write it.")
    assert (result.status, len(model.prompts), list(root.iterdir())) == ("waiting", 2, [])
    assert {tool.effect for tool in Files(root, read_only=True)} == {"read"}
    with pytest.raises(bethink.SetupError, match="no folder at"):
        Files(root / "missing")
