import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import SetupError
from bethink.core import words
from bethink.retrieval import Retriever, default_embedder
from bethink.retrieval.terms import terms
from languages import QUERIES, TEXTS

TOOLS = [
    "get_forecast: Temperature and precipitation for a city",
    "refund: Return a customer's payment",
    "book_flight: Reserve a seat on a plane",
    "order_status: Where order ZX81 is",
]


def found(texts, query, embedder=None):
    return [texts[hit.index] for hit in Retriever(texts, embedder).search(query)]


@pytest.mark.parametrize("query", QUERIES)
def test_another_form_of_a_word_is_found(query):
    assert found([*TEXTS.values()], query)[0] == TEXTS[QUERIES[query]]


@pytest.mark.parametrize("query", ["port", "the of", "", "?", "собака", "Fahrrad", "\ud800"])
def test_a_text_that_shares_no_word_is_not_found(query):
    assert found([*TEXTS.values()], query) == []
    assert found([], query) == []


def test_rare_words_and_exact_forms_rank_first():
    assert found(["red pen", "red ink", "red lamp", "old lamp"], "red lamp")[:2] == [
        "red lamp",
        "old lamp",
    ]
    assert found(["Zahlungsfrist", "Frist"], "Frist") == ["Frist", "Zahlungsfrist"]
    assert [hit.coverage for hit in Retriever(["ink pen", "ink", "pen"]).search("ink pen")] == [
        1,
        0.5,
        0.5,
    ]


@given(st.text("abcdehist éÉ'-_1 ", max_size=30))
def test_english_terms_are_those_of_the_core(text):
    assert terms(text) == words.terms(text)


@given(st.text())
def test_any_text_with_a_term_finds_itself(text):
    assert found([text], text) == [text] or not terms(text)


def test_the_setting_turns_the_model_off_or_names_one(monkeypatch, tmp_path):
    monkeypatch.setenv("BETHINK_EMBEDDINGS", "off")
    assert default_embedder() is None
    monkeypatch.setenv("BETHINK_EMBEDDINGS", str(tmp_path))
    with pytest.raises(SetupError, match=r"it has no tokenizer\.json"):
        default_embedder()


@pytest.fixture
def embedder():
    try:
        return default_embedder(required=True)
    except SetupError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize(
    ("query", "index"), [("Will it rain in Oslo?", 0), ("I want my money back", 1), ("zx81", 3)]
)
def test_meaning_and_words_are_fused(embedder, query, index):
    assert found(TOOLS, query, embedder)[0] == TOOLS[index]
    assert bool(found(TOOLS, query)) == (query == "zx81")


def test_the_english_model_is_not_asked_about_other_scripts(embedder):
    assert found([*TEXTS.values()], "собака", embedder) == []
