import json
from pathlib import Path

import pytest

from bethink import Call, SetupError
from bethink.evals import Case
from bethink.evals.cases import load_cases

ROWS = 'id,task,expected\n7,"Café, or tea?",1\n'


def read(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return load_cases(name)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (ROWS, "utf-8-sig"),
        (ROWS.replace("\n", "\r\n"), "cp1252"),
        ("ID\tQuestion\tExpected answer\r\n7\tCafé, or tea?\t1\r\n", "utf-16"),
        (f"```csv\n{ROWS}```\n", "utf-8"),
        ("sep=;\nid;task;expected\n7;Café, or tea?;1\n;;\n", "utf-8"),
        ("My cases;;\n;;\n id ; Task ;Answer;\n7;Café, or tea?;1;\n", "utf-8"),
    ],
)
def test_csv_as_spreadsheets_save_it(text, encoding):
    assert read("cases.csv", text, encoding) == [Case("Café, or tea?", "1", id="7")]


def test_a_lone_column_is_not_split_at_its_semicolons():
    assert [c.task for c in read("c.csv", "task\nthis; that\nup; down\n")] == [
        "this; that",
        "up; down",
    ]


def test_a_row_that_would_be_misread_is_an_error_and_the_rest_are_read():
    good, bad = read("cases.csv", "task,expected\nSum?,3\nCafé, or tea?,tea\n")
    assert (good.expected, bad._problem) == (
        "3",
        "line 3 has more cells than the header: quote its text",
    )


def test_one_broken_line_does_not_lose_the_others():
    lines = ['{"task": "A"}', '{"task": ', '{"tusk": "C"}', '{"task": "D", "calls": "a(1"}', "[]"]
    problems = [case._problem[:22] for case in read("cases.jsonl", "\n".join(lines))]
    assert problems == [
        "",
        "line 2 is not JSON: Ex",
        "line 3 has no text und",
        "line 4 names a call th",
        "line 5 is not an objec",
    ]


@pytest.mark.parametrize(
    "written",
    [
        'find; refund(order=5, memo="a;b)", now=true)',
        'find -> refund(order=5, memo="a;b)", now=True)',
        ["find", {"tool": "refund", "args": {"order": 5, "memo": "a;b)", "now": True}}],
    ],
)
def test_calls_are_read_as_people_write_them(written):
    [case] = load_cases([{"task": "Go", "calls": written}])
    assert case.calls == (
        Call("find", {}),
        Call("refund", {"order": 5, "memo": "a;b)", "now": True}),
    )


def test_ids_are_stable_and_never_shared_and_other_fields_are_kept():
    one, two, again = load_cases(["A", {"question": "B", "answer": 0, "tier": "gold"}, "A"])
    assert (two.expected, two.data, again.id) == (0, {"tier": "gold"}, f"{one.id}~2")
    assert load_cases(["B"])[0].id == two.id


@pytest.mark.parametrize(
    ("name", "text", "named"),
    [
        ("c.csv", "name,age\nAda,3\n", "no column named task"),
        ("c.csv", "task,Task\na,b\n", "two columns"),
        ("c.csv", 'task,expected\na,1\n"b,2\nc,3\n', "quote at line 3"),
        ("c.jsonl", json.dumps({"question": "Sum up", "input": "text"}), "both question and input"),
        ("c.csv", "task\n", "holds no case"),
        ("c.jsonl", json.dumps({"tusk": "A"}), "line 1 has no text"),
        ("c.json", "[" * 100_000, "not JSON"),
        ("c.xlsx", "PK\3\4\0\0x", "not text"),
    ],
)
def test_a_file_with_no_case_says_why(name, text, named):
    with pytest.raises(SetupError, match=named):
        read(name, text)
