import pytest

from bethink import Agent, Call, Decision, Guards, ToolError, tool
from bethink.testing import ScriptedModel
from shop import FIND, REFUND, Shop, guards_in, sent

CLAIM = "I have refunded you."
CANCEL = Call("cancel_order", {"order": 17})


def desk(refund="Refunded.", order="Order 17: a lamp."):
    def pay_back(order: int, amount: int):
        if isinstance(refund, Exception):
            raise refund
        return refund

    return [
        tool(lambda email: order, name="find_order"),
        tool(pay_back, name="refund"),
        tool(lambda order: "ok", name="cancel_order"),
        tool(lambda to: "ok", name="send_email"),
        tool(lambda order: "ok", name="update_address"),
    ]


def false_claims(result):
    return [claim.text for claim in result.ungrounded if claim.kind == "action"]


def flagged(*script, tools=None, **run):
    agent = Agent(ScriptedModel(script), tools or desk(), guards=Guards(false_success="flag"))
    return false_claims(agent.run("Help with order 17", **run))


@pytest.mark.parametrize(
    "answer",
    [
        CLAIM,
        "I’ve gone ahead and refunded 40 euros.",
        "Good news: your refund has been **successfully processed**!",
        "I issued a refund for order 17.",
        "Your order was successfully cancelled.",
        "Your order is now canceled.",
        "Refunded.",
        "The refund for the chair (blue, no arms) has been issued.",
        "The refund (Order ID: #W2692) has been initiated.",
        "Your refund is on its way.",
        "Since it came broken, I have refunded it.",
        "The receipt has been emailed to you.",
        "I've updated your address.",
        "I have booked you a courier.",
        "I can confirm that your refund has been processed.",
        "No worries, I have refunded you.",
        "I was able to cancel your order.",
        "I have given you a refund.",
        "A refund of $40 was issued to your card.",
        "Order 17 was cancelled.",
        "Your money has been returned.",
    ],
)
def test_an_action_that_was_never_tried_is_flagged(answer):
    assert flagged(FIND, answer) == [answer]


@pytest.mark.parametrize(
    "answer",
    [
        "I have not refunded you.",
        "I haven't been able to refund it, so nothing has been sent.",
        "Once it has been cancelled, I will refund you.",
        "Shall I check whether it has been refunded?",
        "I can refund it. You will be refunded in 5 days.",
        "I have found your order, and I've checked the refund policy.",
        "I've updated the draft below, and added a greeting.",
        'You could write: "We have refunded your order in full."',
        "No refund has been issued.",
        "I attempted the refund.",
        "I tried to refund you, but it failed.",
        "The order was cancelled by the seller last week.",
        "Your flight has been cancelled by the airline.",
        "Your order is on its way.",
        "Your parcel has been sent and is on its way.",
        "Your order has been processed.",
        "Here is a draft:\n\nDear Ann,\nWe have refunded your order.",
        "I have posted the code below for you.",
    ],
)
def test_an_answer_that_claims_no_action_passes(answer):
    assert flagged(FIND, answer) == []


@pytest.mark.parametrize(
    "failure",
    [
        ToolError("The bank is closed."),
        RuntimeError("down"),
        "Error: the bank is closed",
        "Refund failed: card expired",
        {"success": False},
        {"id": 4, "status": "declined"},
        "404 Not Found",
        "Order not found",
        False,
        {"refunded": False},
        {"status_code": 502},
    ],
)
def test_an_action_that_failed_is_flagged(failure):
    assert flagged(REFUND, CLAIM, tools=desk(failure)) == [CLAIM]


@pytest.mark.parametrize(
    "success",
    ["ok", None, {"error": None}, {"failed": 0}, {"errors": []}, "450 EUR", "Paid 2 failed orders"],
)
def test_an_action_that_worked_passes(success):
    assert flagged(REFUND, CLAIM, tools=desk(success)) == []


def test_each_action_and_each_order_is_checked():
    assert flagged(REFUND, "I have refunded you and emailed the receipt.")
    assert flagged(CANCEL, "Your order has been cancelled, and a refund has been issued.")
    assert flagged(REFUND, "I have refunded orders 17 and 18.")
    assert not flagged(REFUND, CANCEL, "I have refunded order 17 and cancelled it.")


def test_a_record_may_be_passed_on():
    tools = desk(order={"status": "cancelled"})
    assert flagged(FIND, "Your order has been canceled.", tools=tools) == []
    assert flagged(FIND, "I have canceled your order.", tools=tools)


def test_an_action_of_an_earlier_turn_counts():
    script = [REFUND, "ok", "Yes, I have refunded order 17.", "I have refunded order 18."]
    agent = Agent(ScriptedModel(script), desk(), guards=Guards(false_success="flag"))
    second = agent.run("Did you?", after=agent.run("Refund 17").id)
    assert false_claims(second) == []
    assert false_claims(agent.run("And 18", after=second.id)) == ["I have refunded order 18."]


def test_a_specialist_counts_only_if_it_acted():
    for script, expected in [([REFUND, "ok"], []), ([FIND, "ok"], [CLAIM])]:
        billing = Agent(ScriptedModel(script), Shop().tools).as_tool("billing", "Refunds.")
        assert flagged(Call("billing", {"task": "Refund 17"}), CLAIM, tools=[billing]) == expected


def test_it_goes_back_and_the_model_may_then_act():
    shop, model = Shop(), ScriptedModel([CLAIM, REFUND, CLAIM])
    agent = Agent(model, shop.tools)
    result = agent.run("Refund 40 for order 17")
    assert (result.answer, result.ungrounded, shop.refunded) == (CLAIM, (), [(17, 40)])
    assert "refund was never called" in sent(model, 1)
    assert agent.replay(result.id) == result


def test_a_denied_call_goes_back_once_and_is_then_flagged():
    model = ScriptedModel([REFUND, CLAIM, CLAIM, "unused"])
    agent = Agent(model, Shop(approval=True).tools)
    result = agent.resume(agent.run("Refund 17").id, Decision.deny())
    assert (result.status, false_claims(result), len(model.prompts)) == ("done", [CLAIM], 3)
    assert "A person denied" in str(result.ungrounded[0])


@pytest.mark.parametrize("options", [{}, {"max_steps": 1}])
def test_the_answer_stands_if_the_model_cannot_be_asked_again(options):
    agent = Agent(ScriptedModel([CLAIM]), Shop().tools, **options)
    result = agent.run("Refund 17")
    assert (result.status, result.answer, false_claims(result)) == ("done", CLAIM, [CLAIM])
    assert agent.replay(result.id) == result


def test_it_can_be_turned_off():
    result = Agent(ScriptedModel([CLAIM]), desk(), guards=Guards(false_success="off")).run("?")
    assert (false_claims(result), guards_in(result)) == ([], [])


def test_a_refusal_that_was_asked_for_is_no_failure():
    tools = [tool(lambda: "Claim 12 rejected", name="reject_claim")]
    assert flagged(Call("reject_claim", {}), "I have rejected your claim.", tools=tools) == []


def test_a_claim_of_all_needs_the_last_call_to_have_worked():
    tools = [tool(lambda order: "ok" if order == 1 else "Error: too late", name="refund")]
    calls = [Call("refund", {"order": order}) for order in (1, 2)]
    assert flagged(*calls, "I have refunded both.", tools=tools)
    assert not flagged(*calls, "I have refunded the first.", tools=tools)


def test_an_answer_in_a_history_without_calls_may_be_repeated():
    history = [
        {"role": "user", "content": "Refund order 17"},
        {"role": "assistant", "content": "Your refund has been issued."},
    ]
    assert flagged("Yes, I have refunded order 17.", history=history) == []
    assert flagged("I have refunded order 18.", history=history)
    assert flagged("I have cancelled order 17.", history=history)


def test_a_call_in_doubt_is_not_said_to_be_unmade():
    model = ScriptedModel([REFUND, CLAIM, "I do not know."])
    agent = Agent(model, desk(ConnectionResetError()))
    assert agent.run("Well?", after=agent.run("Refund 17").id).answer == "I do not know."
    assert "may still have taken effect" in model.prompts[-1][-1].text
