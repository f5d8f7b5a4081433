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


CART = {"items": [{"price": 54.85}, {"price": 268.77}, {"price": 19.99}]}


@pytest.mark.parametrize(
    ("seen", "right", "wrong"),
    [
        ({"shipped": "2026-03-05"}, "on Thursday, March 5th, 2026", "on May 3, 2026"),
        ({"shipped": "2026-03-05"}, "on 05/03/2026", "on 05/03/2025"),
        ({"at": 1772721000}, "on 5 March 2026", "on 6 March 2026"),
        ({"at": "2026-03-05T14:30:00Z"}, "at 2:30 PM", "at 2:30 AM"),
        ({"amount_cents": 4050}, "$40.50", "$405"),
        ({"rate": 0.125}, "12.5%", "1.25%"),
        ({"done": 30, "of": 120}, "25% done", "35% done"),
        ({"bytes": 5368709120}, "5 GB", "6 GB"),
        ({"duration_minutes": 150}, "2.5 hours", "3.5 hours"),
        ({"distance_km": 100}, "62 miles", "72 miles"),
        ({"temp_c": 20}, "68°F", "78°F"),
        ({"balance": -250}, "-250", "250"),
        ({"balance": -250}, "overdrawn by $250", "overdrawn by $350"),
        ({"total": 1234.5}, "1.234,50 euros", "1.243,50 euros"),
        ({"total": 1234.5}, "1 234,50 euros", "1 243,50 euros"),
        ("Summe: 1.234,50", "$1,234.50", "$1,234.60"),
        ({"total": 350231.77}, "$350K. See the plot", "$900K. See the plot"),
        ({"total": 1234}, "about 1,200", "about 1,400"),
        ("twelve million dollars", "$12 million", "$13 million"),
        ({"price": 40}, "forty euros", "ninety euros"),
        (CART, "3 items", "7 items"),
        (CART, "$343.61 in all", "$343.16 in all"),
        (CART, "$54.85 and $19.99, so $74.84", "$54.85 and $19.99, so $74.48"),
        (CART, "$213.92 more", "$231.92 more"),
        (CART, "$59.97 for 3", "$58.97 for 3"),
        ({"phone": "+14155550123"}, "(415) 555-0123", "(415) 555-0132"),
        ({"id": "credit_card_4579924"}, "the card ending in 9924", "the card ending in 4579"),
        ({"flight": "HAT088", "seats": 89}, "flight HAT088", "flight HAT089"),
        ({"id": "#W5490111"}, "\n### Order #W5490111", "\n### Order #W549011"),
        ({"cabin": "basic_economy"}, "Economy Basic", "Premium Plus"),
    ],
)
def test_a_value_may_be_restated_but_not_changed(seen, right, wrong):
    assert answered(f"It is {right}.", page=seen, task="?")[0].ungrounded == ()
    assert len(answered(f"It is {wrong}.", page=seen, task="?")[0].ungrounded) == 1


@pytest.mark.parametrize(
    ("seen", "answer"),
    [
        ({"total": 40}, "It cost $40 (Paid by card) - Eligible for return."),
        ({"flight": "MSP"}, "The airport is MSP (Minneapolis)."),
        ({"size": "L"}, "It comes in size L. The rest is the same."),
        ({"country": "DE"}, "The customer is in Germany."),
        ({"status": "IN_TRANSIT"}, "It is in transit.\n\nBest regards,\nSupport"),
        ({"total": 1234.5}, "Die Summe der Bestellung beträgt 1.234,50 Euro."),
    ],
)
def test_capitals_do_not_always_make_a_name(seen, answer):
    assert answered(answer, page=seen, task="?")[0].ungrounded == ()


def test_names_are_found_in_a_script_with_no_capitals():
    answer = "客户是王小明，住在北京。"
    assert answered(answer, page="王小明的地址在北京市", task="?")[0].ungrounded == ()
    flagged = answered(answer, page="Order 17: a lamp.", task="?")[0].ungrounded
    assert [claim.text for claim in flagged] == ["王小明", "北京"]


def test_the_instructions_and_earlier_turns_are_evidence_but_earlier_answers_are_not():
    script = [LOOK, "She was born in 1872.", *["ok"] * 35, "1871, 1872 or 2044"]
    agent = Agent(ScriptedModel(script), [tool(lambda query: PAGE, name="search")])
    agent, last = agent.replace(instructions="It is 2044."), None
    for _ in range(37):
        last = agent.run("Go on", after=last and last.id)
    assert [(one.text, one.steps) for one in last.claims] == [
        ("1871", (0,)),
        ("1872", ()),
        ("2044", (0,)),
    ]


@pytest.mark.parametrize("guards", [Guards(), Guards(grounding="off")])
def test_a_specialist_is_evidence_only_for_what_it_had_grounds_for(guards):
    said = "She spent 1,250,000 crowns in 1902, on 77 bridges."
    model = ScriptedModel([LOOK, said])
    finder = Agent(model, [tool(lambda query: PAGE, name="search")], guards=guards)
    script = [Call("finder", {"task": "Her 77 bridges?"}), said]
    result = Agent(ScriptedModel(script), [finder.as_tool("finder", "Finds.")]).run("?")
    assert [claim.text for claim in result.ungrounded] == ["1902", "77"]


@pytest.mark.parametrize(
    ("answer", "flagged"),
    [
        ("You stay 14 nights.", []),
        ("You stay 17 nights.", ["17"]),
        ("It takes 2 hours and 35 minutes.", []),
        ("It takes 2 hours and 45 minutes.", ["2", "45"]),
    ],
)
def test_a_length_of_time_may_be_worked_out(answer, flagged):
    page = {"arrives": "2025-02-25", "leaves": "2025-03-11", "minutes": 155}
    assert [claim.text for claim in answered(answer, page=page)[0].ungrounded] == flagged
