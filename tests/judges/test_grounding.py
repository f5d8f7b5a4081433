import pytest

from bethink import Agent, Call, Guards, tool
from bethink.testing import ScriptedModel
from shop import guards_in, sent

PAGE = (
    "Ida Louise Marsh (born 1871-03-09) was an engineer from Tromsø. She built three bridges, for "
    '1,250,000 crowns or 12.46% of the budget, and said "steel is patient, if you are". See '
    "https://example.org/marsh and Okoye et al. (2019). Open at 14:30; progress 0.175."
)
LOOK = Call("search", {"query": "Ida Marsh"})


def answered(*answers, page=PAGE, task="Tell me of Ida Marsh", **options):
    model = ScriptedModel([LOOK, *answers])
    return Agent(model, [tool(lambda query: page, name="search")], **options).run(task), model


@pytest.mark.parametrize(
    "answer",
    [
        "Ida Marsh was born on 9 March 1871. She came from Tromso.",
        "Her 3 bridges cost 1.25 million crowns, about 12.5% of it.",
        "She said “Steel is patient…” (https://example.org/marsh).",
        "1. Marsh's bridges stand.\n2. Okoye et al. (2019) say so.",
        "Yes.",
        "P4",
        "### Key Details\n**Total Cost:** 1.25M\n| Home Town |\n|--|\n| Tromsø |",
        "Step 2: Ask Ida Marsh for the PDF at 2:30 PM. (7) It is 17.5% done.",
        "Run this:\n```\nFoo(42)\n```",
    ],
)
def test_what_was_observed_is_not_flagged(answer):
    assert answered(answer)[0].ungrounded == ()


@pytest.mark.parametrize(
    ("answer", "kind", "text"),
    [
        ("She was born in 1872.", "number", "1872"),
        ("It cost 125,000 crowns.", "number", "125,000"),
        ("**Home:** Bergen", "name", "Bergen"),
        ("She was born on 1871-09-03.", "number", "1871-09-03"),
        ("Bergen", "name", "Bergen"),
        ("She trained under Nils Marsh.", "name", "Nils Marsh"),
        ('She said "iron is patient".', "quote", "iron is patient"),
        ("See https://example.org/mars.", "url", "https://example.org/mars"),
        ("So say Okoye et al. (2021).", "citation", "Okoye et al. (2021)"),
    ],
)
def test_what_was_made_up_is_flagged(answer, kind, text):
    result, _ = answered(answer)
    assert [(claim.kind, claim.text) for claim in result.ungrounded] == [(kind, text)]
    assert (result.status, guards_in(result)) == ("done", ["grounding"])


def test_claims_are_linked_to_their_steps():
    result, _ = answered("Ida Marsh came from Tromsø.")
    assert {claim.text: claim.steps for claim in result.claims} == {
        "Ida Marsh": (0, 1),
        "Tromsø": (1,),
    }


@pytest.mark.parametrize("other", ["Ada Marsh", "Ida Marshall", "Ida March"])
def test_a_page_about_a_namesake_is_flagged(other):
    result, _ = answered("1902", page=f"{other} (born 1902) was a singer.")
    [claim] = result.ungrounded
    assert claim.kind == "namesake"
    assert other in str(claim)


@pytest.mark.parametrize("miss", ["Could not find", "Couldn't find"])
def test_a_miss_that_repeats_the_query_supports_nothing(miss):
    result, _ = answered("Ida Marsh", page=f"{miss} Ida Marsh.", task="Who built it?")
    assert [claim.text for claim in result.ungrounded] == ["Ida Marsh"]


def test_strict_mode_sends_the_answer_back():
    result, model = answered("1872", "1871", guards=Guards(grounding="strict"))
    assert (result.status, result.answer) == ("done", "1871")
    assert "'1872' is in no observation" in sent(model)


def test_the_feedback_is_no_evidence():
    assert answered(*["1872"] * 4, guards=Guards(grounding="strict"))[0].status == "failed"


def test_it_can_be_turned_off():
    assert answered("1872", guards=Guards(grounding="off"))[0].claims == ()
