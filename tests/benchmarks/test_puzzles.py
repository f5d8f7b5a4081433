"""The three tasks of the Tree of Thoughts paper: their files, their scores and their trees."""

import json
import re
from pathlib import Path

import pytest

from bethink import Agent, SetupError
from bethink.benchmarks import crosswords, game24, writing
from bethink.testing import ScriptedModel
from cli.test_cli import as_json, bethink
from searching import is_judging

ROWS = ["ABCDE", "FGHIJ", "KLMNO", "PQRST", "UVWXY"]
BOARD = "".join(ROWS)
CLUES = [f"Clue {n}" for n in range(10)]
ENDINGS = "It rained.\nDr. Ames didn't mind!"


def written(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


@pytest.mark.parametrize(
    ("answer", "right"),
    [
        ("(10 - 4) * (13 - 9)", 1),
        ("First 10 - 4 = 6.\nAnswer: **[10 − 4] × (13 − 9)** = 24", 1),
        ("24 = (10 - 4) * (13 - 9)", 1),
        (r"$(10 - 4) \times (13 - 9) = 24$", 1),
        ("(10 - 4) * (13 - 9), or 10 + 4 + 13 - 9 = 24", 0),
        ("(10 - 4) * 4 * 1", 0),
        ("*(10 - 4) * (13 - 9)* (which is 24)", 1),
        ("6 * 4", 0),
        ("10 ** 13 ** 9 ** 4", 0),
        ("10 / (13 - 9 - 4)", 0),
        ("(" * 5000, 0),
    ],
)
def test_an_expression_must_use_the_numbers_and_make_24(answer, right):
    assert game24.solved(answer, "4 9 10 13") == right


def test_the_arithmetic_is_exact():
    assert game24.solved("8 / (3 - 8 / 3)", "3 3 8 8") == 1


def test_the_papers_recorded_chains_of_thought_score_as_published(shared):
    lines = (shared / "replay/tot_game24_cot_gpt4.jsonl").read_text().splitlines()
    marks = [
        [game24.solved(y.strip().split("\n")[-1], record["x"]) for y in record["ys"]]
        for record in map(json.loads, lines)
    ]
    assert (round(sum(map(sum, marks)) / 100, 1), sum(map(any, marks))) == (4.0, 49)


@pytest.mark.parametrize(
    ("answer", "scores"),
    [
        ("\n".join(ROWS), [1, 1, 1]),
        ("Done:\n" + "\n".join(" ".join(row.lower()) for row in ROWS), [1, 1, 1]),
        (", ".join(ROWS), [1, 1, 1]),
        ("\n".join(f"h{n}. {row}" for n, row in enumerate(ROWS, 1)) + "\nv1. AFKPU", [1, 1, 1]),
        ("\n".join([*ROWS[:4], "U____"]), [21 / 25, 0.5, 0]),
        ("I cannot say.", [0, 0, 0]),
    ],
)
def test_a_crossword_is_scored_by_letters_words_and_games(answer, scores):
    assert [
        crosswords.SCORES[name](answer, BOARD) for name in ("letters", "words", "games")
    ] == scores


def test_the_crossword_search_backtracks_and_never_sees_the_key():
    def script(messages):
        asked = messages[-1].text
        if is_judging(messages):
            return "impossible" if "h2. ZZZZZ" in asked else "sure"
        if "h1. WRONG" in asked:
            return "1. h2. ZZZZZ\n2. v1. CLASH"
        row = len(re.findall(r"h\d\. [A-Z]{5}\n", asked.partition("So far")[2]))
        return "1. h1. WRONG\n" * (row == 0) + f"2. h{row + 1}: {ROWS[row]} (certain)\n3. no word"

    [case] = crosswords.cases(written("c.json", json.dumps([[CLUES, list(BOARD)]])))
    model = ScriptedModel(script)
    result = Agent(model, strategy=crosswords.tree()).run(case.task)
    assert crosswords.games(result.answer, case.expected) == 1
    assert "ABCDE" not in model.prompts[0][-1].text


@pytest.mark.parametrize(
    ("passage", "score"),
    [
        ("**Title**\n\nWe left. It rained.\n\nBut\nDr. Ames didn’t mind.", 1),
        ('We left. It rained.\n"Dr. Ames didn\'t mind!"', 1),
        ("It rained. We left.\n\nDr. Ames didn't mind!", 0.5),
        ("We sit rained.\n\nThe end.", 0),
        ("It rained.\n\nDr. Ames didn't mind!\n\nMore.\n\nAnd more.", 0.5),
    ],
)
def test_paragraphs_must_end_as_they_were_told_to(passage, score):
    assert writing.endings(passage, ENDINGS) == score


def test_writing_is_read_from_either_layout():
    line = ENDINGS.replace("\n", " ")
    as_text, as_lines = (
        written("w.txt", f"{line}\n"),
        written("w.jsonl", json.dumps({"input": line})),
    )
    assert writing.cases(as_text) == writing.cases(as_lines)
    assert writing.cases(as_text)[0].expected == ENDINGS


@pytest.mark.parametrize(
    ("benchmark", "text", "message"),
    [
        (game24, "Rank,Puzzles\n1,1 2 3\n", "line 2: a Rank, and four whole numbers"),
        (game24, "Rank,Puzzles\n1,1 2 3 4\n1,1 2 3 5\n", "the same Rank"),
        (game24, "", "holds no record"),
        (crosswords, json.dumps({"clues": CLUES, "board": "ABC"}), "record 1 is not 10 clues"),
        (writing, '{"idx": 0}', "record 1 has no input"),
    ],
)
def test_a_bad_file_is_refused(benchmark, text, message):
    with pytest.raises(SetupError, match=message):
        benchmark.cases(written("data", text))


def test_eval_game24(server):
    def script(request):
        return "sure" if request["messages"][-1]["content"] in ("6 4", "4 3 3") else "impossible"

    server.script = script
    written("g.csv", "\ufeffRank,Puzzles,Rate\r\n7,1 1 1 1,9%\r\n8,2 2 2 2,9%\r\n9,1 2 3 4,9%\r\n")
    command = ("eval", "game24", "--data", "g.csv", "--model", "openai:test")
    report = as_json(*command, "--every", "2")
    assert [(item["id"], item["solved"]) for item in report["items"]] == [("7", 0), ("9", 1)]
    server.script = ["Answer: 1 * 2 * 3 * 4"]
    assert as_json(*command, "--skip", "2", "--strategy", "cot-sc")["solved"] == 1
    assert "--planner means nothing" in bethink(*command, "--planner", "local").stderr


def test_eval_writing_has_its_coherence_marked_by_a_model(server):
    def script(request):
        asked = request["messages"][-1]["content"]
        return (
            "Answer: 7"
            if request["model"] == "marker"
            else "It rained.\n\nSo there."
            if "Write the passage" in asked
            else "1"
        )

    server.script = script
    written("w.txt", ENDINGS.replace("\n", " "))
    flags = ("--data", "w.txt", "--model", "openai:test", "--marker", "openai:marker")
    report = as_json("eval", "writing", *flags)
    assert (report["endings"], report["coherence_model_labelled"]) == (0.5, 0.7)
