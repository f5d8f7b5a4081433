import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from bethink import Agent, evals
from bethink.benchmarks.bfcl.cases import Case, read_cases
from bethink.benchmarks.bfcl.grading import is_right
from bethink.benchmarks.bfcl.running import suite
from bethink.core.errors import ModelError, SetupError
from bethink.core.messages import Call
from bethink.evals.intervals import difference
from bethink.testing import ScriptedModel
from loopback import call, calls

BOOK = {
    "name": "hotel.book",
    "description": "Book a room.",
    "parameters": {
        "type": "dict",
        "properties": {
            "city": {"type": "string"},
            "nights": {"type": "integer"},
            "budget": {"type": "float"},
            "view": {"type": "string", "enum": ["sea_side", "yard"]},
            "guests": {"type": "array", "items": {"type": "string"}},
            "spot": {"type": "tuple", "items": {"type": "float"}},
            "card": {"type": "dict"},
            "rooms": {"type": "array", "items": {"type": "dict"}},
        },
        "required": ["city"],
    },
}


def record(id, *wanted):
    return {
        "id": id,
        "question": [[{"role": "user", "content": f"Do {id}."}]],
        "function": [BOOK],
        "ground_truth": [{"hotel.book": one} for one in wanted],
    }


def case(*wanted):
    return Case("Do it.", record("one", *wanted)["ground_truth"], id="one", functions=[BOOK])


def evaluate(agent, name, cases):
    return evals.evaluate(agent, suite(agent, cases), id=name).items


def book(**args):
    return Call("hotel.book", {"city": "Ely", **args})


def write(path, *records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(map(json.dumps, records)))
    return Path(path)


ELY = {"city": ["Ely"]}


@pytest.mark.parametrize(
    ("name", "accepted", "right", "wrong"),
    [
        ("city", ["St. John's", "YYT"], ['st john"s', "y-y-t"], ["St Johns", "", 5]),
        ("nights", [1, 2], [1, 2], [3, 1.0, "1", True]),
        ("budget", [80.0], [80, 80.0], [80.5, "80", 10**400]),
        ("guests", [["Al", "Bo"]], [["al", "B.O."]], [["Bo", "Al"], ["Al"], "Al"]),
        ("guests", ["", ["Al"]], [[], ["Al"]], [["Bo"]]),
        ("guests", ["my_list"], ["my_list"], ["mylist", ["my_list"]]),
        ("spot", [[1.0, 2.0]], [[1.0, 2.0]], [[1, 2], [2.0, 1.0]]),
        ("card", [{"a": ["X"], "b": ["", 1]}], [{"a": "x"}], [{"b": 1}, {"a": "X", "c": 1}]),
        ("rooms", [[{"n": [1]}, {"n": [2]}]], [[{"n": 1}, {"n": 2}]], [[{"n": 2}, {"n": 1}], [1]]),
    ],
)
def test_values(name, accepted, right, wrong):
    wanted = case({**ELY, name: accepted})
    assert [v for v in right + wrong if is_right([book(**{name: v})], wanted)] == right


def test_which_parameters_may_be_left_out_or_added():
    assert is_right([book()], case({**ELY, "nights": ["", 1]}))
    assert not is_right([book()], case({**ELY, "nights": [1]}))
    assert not is_right([book(nights=1)], case(ELY))
    assert not is_right([book(pets=1)], case({**ELY, "pets": [1]}))
    assert not is_right([Call("hotel.book", {})], case({"city": ["", "Ely"]}))
    assert not is_right([Call("hotel.cancel", {"city": "Ely"})], case(ELY))


def test_parallel_calls_pair_off_in_any_order():
    wanted = case({**ELY, "nights": [1, 2]}, {**ELY, "nights": [1]})
    made = [(1, 2), (2, 1), (1, 1), (2, 2), (1,), (1, 2, 1)]
    assert [ns for ns in made if is_right([book(nights=n) for n in ns], wanted)] == made[:3]


@pytest.mark.parametrize(
    ("wanted", "reply", "correct", "malformed"),
    [
        ([ELY], book(), True, False),
        ([ELY], 'Action: hotel.book({"city": "ely"})', True, False),
        ([ELY], "I would rather not.", False, False),
        ([ELY], [book(), Call("fly", {})], False, True),
        ([{**ELY, "view": ["sea_side"]}], book(view="Sea side"), True, True),
        ([], "No tool fits.", True, False),
        ([], book(), False, False),
        ([], book(nights="many"), False, True),
        ([], Call("fly", {}), False, True),
        ([], 'Action: hotel.book({"city": ', False, True),
        ([], "", False, True),
    ],
)
def test_one_reply_is_graded_and_never_asked_for_again(wanted, reply, correct, malformed):
    model = ScriptedModel([reply])
    for _ in range(2):
        [row] = evaluate(Agent(model), "e", [case(*wanted)])
        assert (row.passed, not row.grades["well_formed"].score) == (correct, malformed)
    assert len(model.prompts) == 1


def test_no_reply_is_no_abstention_and_is_tried_again_on_resuming():
    cases = read_cases(write("irrelevance.json", record("a"), record("b")))
    agent = Agent(ScriptedModel([ModelError("down"), "No.", "No."]))
    assert [row.passed for row in evaluate(agent, "e", cases)] == [False, True]
    assert [row.passed for row in evaluate(agent, "e", cases)] == [True, True]


def test_the_official_layout():
    wanted, unwanted = record("multiple_0", ELY), record("irrelevance_0")
    key = {"id": "multiple_0", "ground_truth": wanted.pop("ground_truth")}
    del unwanted["ground_truth"]
    write("data/BFCL_v4_multiple.json", wanted)
    write("data/BFCL_v4_irrelevance.json", unwanted)
    write("data/BFCL_v4_multi_turn_base.json", {"id": "left out"})
    with pytest.raises(SetupError, match=r"no ground_truth.*possible_answer"):
        read_cases(Path("data"))
    write("data/possible_answer/BFCL_v4_multiple.json", key)
    found = [(one.group, one.expected) for one in read_cases(Path("data"))]
    assert found == [("multiple", key["ground_truth"]), ("irrelevance", [])]


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"id": "first"}, "two cases with the id 'first'"),
        ({"question": record("a")["question"] * 2}, "record 2 .* one user message: question"),
        ({"function": [{"name": "f"}]}, "function.0.parameters"),
        ({"ground_truth": [{"fly": {}}]}, "not of one of its functions"),
        ({"ground_truth": [{"hotel.book": {"city": "Ely"}}]}, "ground_truth.0.hotel.book.city"),
    ],
)
def test_a_bad_record_is_named(change, named):
    with pytest.raises(SetupError, match=named):
        read_cases(write("cases.jsonl", record("first"), record("second") | change))


def bfcl(*flags):
    command = [sys.executable, "-m", "bethink", "eval", "bfcl", "--data", "data", "--json"]
    command += ["--model", "openai:test", "--concurrency", "1"]
    done = subprocess.run([*command, *flags], capture_output=True)
    return done.returncode, json.loads(done.stdout)


def test_the_command_takes_evenly_resumes_and_hides_the_answer_key(server):
    two = [{"city": ["Ely", "Secret"]}, {"city": ["Wells"]}]
    write("data/parallel.jsonl", *(record(f"parallel_{n}", *two) for n in range(3)))
    write("data/irrelevance.jsonl", *(record(f"irrelevance_{n}") for n in range(3)))
    both = calls(("hotel_book", {"city": "Wells"}), ("hotel_book", {"city": "Ely"}))
    server.script = [both, "I cannot.", both, call("hotel_book", "{")]
    assert bfcl("--id", "e", "--limit", "2")[1]["accuracy"] == 1
    code, report = bfcl("--id", "e", "--limit", "4")
    assert [(item["id"], item["answer"]) for item in report["items"]][:2] == [
        ("parallel_0", 'hotel.book(city="Wells")\nhotel.book(city="Ely")'),
        ("irrelevance_0", "I cannot."),
    ]
    assert (code, report["accuracy"], report["well_formed"]) == (0, 0.75, 0.75)
    assert report["intervals"]["accuracy"] == pytest.approx([0.3006, 0.9544], abs=1e-4)
    scores = {name: one["value"] for name, one in report["groups"].items()}
    assert scores == {"parallel": 1, "irrelevance": 0.5}
    offered = [[tool["function"]["name"] for tool in sent["tools"]] for sent in server.requests]
    assert offered == [["hotel_book"]] * 4
    assert "Secret" not in str(server.requests)


@pytest.mark.parametrize(
    ("flags", "named"), [(["--wikipedia"], "drop --wikipedia"), (["--strategy", "cot"], "react")]
)
def test_flags_that_would_change_what_is_measured_are_refused(server, flags, named):
    write("data/irrelevance.jsonl", record("irrelevance_0"))
    code, report = bfcl(*flags)
    assert (code, server.requests) == (2, [])
    assert named in report["error"]


def test_the_interval_of_a_paired_difference():
    assert difference(20, 10, 100).percent() == "10.0% (-0.9 to 20.5)"
    assert difference(0, 0, 25).percent() == "0.0% (-7.6 to 7.6)"


def spelt_out(accepted):
    """Every set of members that a key accepts."""
    choices = (
        [(name, value) for one in values for value in forms(one)]
        for name, values in accepted.items()
    )
    return [{name: v for name, v in pairs if v != ""} for pairs in product(*choices)]


def forms(value):
    if isinstance(value, list):
        return [list(items) for items in product(*map(forms, value))]
    return spelt_out(value) if isinstance(value, dict) else [value]


def test_on_the_real_data_accepted_calls_are_right_and_corrupted_ones_wrong(shared):
    cases, refused = read_cases(shared / "bfcl"), set()
    assert len(cases) == 1040
    for one in cases:
        required = {f["name"]: {*f["parameters"]["required"]} for f in one.functions}
        ways = [
            [Call(name, args) for args in spelt_out(accepted) if required[name] <= args.keys()]
            for wanted in one.expected
            for name, accepted in wanted.items()
        ]
        made = [way[0] for way in ways]
        assert not is_right([*made, Call(one.functions[0]["name"], {})], one)
        for number, way in enumerate(ways):
            others, first = made[:number] + made[number + 1 :], way[0]
            refused |= {one.id for good in way if not is_right([*others, good], one)}
            corrupted = [Call("other", first.args), Call(first.tool, {**first.args, "extra": 1})]
            corrupted += [Call(first.tool, {**first.args, name: "wrong"}) for name in first.args]
            assert not any(is_right([*others, bad], one) for bad in corrupted), one.id
            assert not is_right(others, one)
    assert refused == set()
