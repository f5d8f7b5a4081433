import asyncio
import re
import subprocess

import pytest

from bethink import Call, Context, Files
from direct_call import execute


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def use(root, name, **args):
    tool = next(tool for tool in Files(root) if tool.name == name)
    return asyncio.run(execute(tool, Call(name, args), Context(), 30))


def put(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def found(root, glob, **args):
    return sorted(
        line.rpartition(" (")[0]
        for line in use(root, "list_files", glob=glob, **args).text.split("\n")
    )


def test_a_regular_expression_matches_lines_in_their_case(root):
    put(root, {"a.py": "def total(x):\r\n    return Total\r\n", "b.md": "def total(y):"})
    search = {"text": r"^def \w+\(.\):$|total$", "regex": True}
    assert use(root, "search_files", **search, glob="*.py").text == "a.py:1: def total(x):"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("total(", "not a regular expression"),
        ("((a{999}){999}){999}", "repeats too much"),
        ("(" * 40 + "a" + ")+" * 40, "repeats too much"),
        ("a\nb", "one line"),
    ],
)
def test_a_pattern_that_cannot_be_used_is_refused(root, text, cause):
    seen = use(root, "search_files", text=text, regex=True)
    assert seen.error and cause in seen.text


def test_catastrophic_patterns_run_out_of_time(root, monkeypatch):
    monkeypatch.setattr("bethink.tools.files.search._SECONDS", 0.2)
    put(root, {"f": "a" * 80 + "!", "long/" + "a" * 200 + "bc": ""})
    stars = "*a" * 20 + "*[bd]"
    assert "Time ran out" in use(root, "search_files", text="(a|aa)+$", regex=True).text
    put(root, {".gitignore": stars})  # `re` would never finish with it, here or as a glob
    assert re.search("No file matches|Time ran out", use(root, "list_files", glob=stars).text)


@pytest.mark.parametrize(
    ("glob", "path", "expected"),
    [
        ("*.py", ".", [".ci/run.py", "a.py", "src/b.py", "src/web/c.py"]),
        ("./src/*.py", ".", ["src/b.py"]),
        ("src/**/*.{py,ts}", ".", ["src/b.py", "src/web/c.py", "src/web/d.ts"]),
        ("web/*.ts", "src", ["src/web/d.ts"]),
        ("src/web/*.ts", "src", ["src/web/d.ts"]),
    ],
)
def test_globs(root, glob, path, expected):
    names = ["a.py", "a.pyc", ".ci/run.py", "src/b.py", "src/web/c.py", "src/web/d.ts", ".ssh/e.py"]
    put(root, dict.fromkeys(names, ""))
    assert found(root, glob, path=path) == expected
    assert use(root, "list_files", glob="*.rs").text == "No file matches."


def test_what_is_ignored_is_what_git_ignores(root):
    names = "a.log keep.log top sub/top sub/b.log sub/c.tmp c.tmp build/x build/keep.log mine #x"
    put(
        root,
        dict.fromkeys([*names.split(), "doc/build", "out/a", "out/b", "sub/deep/d.tmp"], "hit"),
    )
    subprocess.run(["git", "init", "-q", root], check=True)
    rules = (
        "\ufeff*.log\r\n!keep.log\r\n/top\r\nbuild/\r\n#x\r\nout/*\r\n!out/b\r\n[z-a]\r\n!\r\n\\"
    )
    put(root, {".gitignore": rules, "sub/.gitignore": "!b.log\n*.tmp", ".git/info/exclude": "mine"})
    listing = ["git", "-C", root, "ls-files", "--others", "--exclude-standard"]
    expected = subprocess.check_output(listing, text=True).split()
    assert found(root, "*") == sorted(expected) and len(expected) == 9
    assert (
        use(root, "search_files", text="hit", path="sub").text == "sub/b.log:1: hit\nsub/top:1: hit"
    )
    assert found(root, "*", path="build") == ["build/keep.log", "build/x"]
    assert use(root, "search_files", text="hit", path="a.log").text == "a.log:1: hit"
