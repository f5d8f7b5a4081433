import json
from pathlib import Path

import pytest

from bethink import SetupError
from bethink.benchmarks import webshop
from bethink.benchmarks.webshop import reward
from bethink.benchmarks.webshop.catalogue import Catalogue
from bethink.benchmarks.webshop.shop import Shop
from cli.test_cli import as_json
from loopback import call


def item(asin, name, query="scarves", category="Clothes › Scarves", **more):
    return {
        "asin": asin,
        "name": name,
        "pricing": "$20.00",
        "query": query,
        "product_category": category,
        **more,
    }


SCARF = item(
    "A1",
    "Wool Scarf",
    full_description="It is machine washable.",
    small_description=["Warm"],
    customization_options={"Color": [{"value": "Moss Green"}, {"value": "Red/Blue"}], "Size": None},
)
ITEMS = [
    SCARF,
    item("A2", "Silk Scarf", pricing="$80.00 - $1,000.00"),
    item("A3", "Wool Hat", query="hats", category="Hats"),
    item("A4", "Frying Pan", query="pans", category="Kitchen"),
    item("A5", "Scarf Ring"),
    item("A6", "Scarf Pin"),
    SCARF,
]


def write(name, value):
    Path(name).write_text(json.dumps(value))
    return Path(name)


@pytest.fixture
def catalogue():
    return Catalogue(write("items_shuffle.json", ITEMS), Path("cache"))


def test_the_pages(catalogue):
    shop = Shop(catalogue, lambda product, options: options == ["moss green"])
    assert shop.reset() == ("[Search]", {})
    page, *_, info = shop.step('search[wool "scarf" OR]')
    assert page.splitlines()[:2] == ["[Back to Search][Next >]", "Page 1 (5 results)"]
    assert "[A1] Wool Scarf $20.00" in page
    assert "click[A1]" in info["valid_actions"]
    assert "Page 2" in shop.step("click[Next >]")[0]
    assert shop.step("click[< Prev]")[0] == page
    assert "color [moss green][red | blue]" in shop.step("click[A1]")[0]
    assert shop.step("click[Description]")[0] == "It is machine washable."
    shop.step("click[red | blue]")
    shop.step("click[moss green]")
    assert shop.step("click[Buy Now]")[1:3] == (1, True)


@pytest.mark.parametrize(
    ("asin", "options", "expected"),
    [
        ("A1", ["moss green"], 1),
        ("A1", ["red | blue"], 3 / 4),
        ("A2", [], 0),  # the right kind, but too dear and with none of what was asked for
        ("A3", ["light green"], 3 / 4),
        ("A4", ["green"], 0),
    ],
)
def test_the_official_reward(catalogue, monkeypatch, asin, options, expected):
    monkeypatch.setattr(reward, "tagger", lambda: lambda title: title.lower().split())
    wanted = {
        "instruction_attributes": ["machine washable", "soft wool"],
        "instruction_options": ["green"],
    }
    write("items_ins_v2.json", {one: {"attributes": ["wool, soft"]} for one in ("A1", "A3", "A4")})
    path = write(
        "items_human_ins.json", {"A1": [{"instruction": "a scarf.", **wanted}], "gone": []}
    )
    [case] = webshop.cases(path, catalogue)
    assert case.task.startswith("a scarf, and price lower than ")
    assert case.reward(catalogue.get(asin), options) == pytest.approx(expected)


def test_files_that_are_not_the_shops_are_named(catalogue):
    with pytest.raises(SetupError, match="record 1 is not a product"):
        Catalogue(write("other.json", [{"title": "x"}]), Path("cache"))
    with pytest.raises(SetupError, match="items_ins_v2"):
        webshop.cases(write("items_human_ins.json", {"A1": []}), catalogue)
    with pytest.raises(SetupError, match="not a file of WebShop's"):
        webshop.cases(write("goals.jsonl", {"question": "?"}), catalogue)


def test_the_known_purchase_is_a_lower_bound_and_with_trials_an_oracle(server):
    write("items.json", ITEMS)
    goal = {
        "session": 4,
        "instruction_text": "a scarf",
        "asin": "A1",
        "clicked_options": ["moss green"],
    }
    write("goals.jsonl", goal)
    moves = ["search[wool scarf]", "click[A1]", "click[Buy Now]"]
    moves += [*moves[:2], "click[moss green]", moves[2]]
    server.script = [call("act", {"action": move}) for move in moves]
    flags = ("--data", "goals.jsonl", "--corpus", "items.json", "--model", "openai:test")
    report = as_json("eval", "webshop", *flags, "--strategy", "reflexion", "--no-lessons")
    assert (report["success_lower_bound"], report["success_lower_bound_first_trial"]) == (1, 0)
    assert (report["oracle"], report["items"][0]["id"]) == (True, "4")
