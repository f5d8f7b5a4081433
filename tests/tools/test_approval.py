import asyncio
from decimal import Decimal

import pytest

from bethink import Context, SetupError, tool
from bethink.core import threads

KIM = Context(world={"user": "kim"})


def refund(order: int, /, amount: Decimal, reason: str = "none") -> str:
    """Pay back."""
    return f"{order} {amount} {reason}"


def outcome(made, function, args, context=KIM):
    async def call():
        positional, named = made.bind(args, context)
        return await threads.start(function, *positional, **named)

    return asyncio.run(call())


async def later(amount):
    return amount > 100


def by_annotation(who: Context, amount):
    return who.world["user"] == "kim" and amount > 100


@pytest.mark.parametrize(
    "predicate",
    [
        lambda amount: amount > 100,
        lambda amount, order, /: order == 17 and amount > 100,
        lambda reason, *, amount, limit=100: reason == "none" and amount > limit,
        lambda **args: args == {"order": 17, "amount": Decimal(101), "reason": "none"},
        lambda order, **rest: "order" not in rest and rest["amount"] // 101,
        lambda context, amount: context.world["user"] == "kim" and amount > 100,
        by_annotation,
        later,
    ],
)
def test_an_approval_function_gets_the_validated_arguments_that_it_names(predicate):
    made = tool(refund, approval=predicate, reconcile=refund)
    large, small = {"order": 17, "amount": "101"}, {"order": 17, "amount": "100"}
    assert outcome(made, made.approval, large) is True
    assert outcome(made, made.approval, small) is False
    assert outcome(made, made.function, small) == "17 100 none"
    assert outcome(made, made.reconcile, small) == "17 100 none"
    assert made(1, 2) == "1 2 none"


def test_the_approval_function_of_a_schema_tool_gets_its_defaults():
    schema = {"properties": {"env": {"type": "string", "default": "live"}, "note": {}}}
    made = tool(dict, name="purge", schema=schema, approval=lambda env, note: env == "live")
    assert outcome(made, made.approval, {}) is True
    assert outcome(made, made.approval, {"env": "test"}) is False


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"approval": lambda amout: True}, "amout"),
        ({"approval": lambda amout=0: True}, "amout"),
        ({"approval": lambda *args: True}, "args"),
        *(({"approval": wrong}, "approval") for wrong in ("never", ["refund"], 100, None)),
        ({"once": "no"}, "once"),
        ({"once": lambda: True}, "once"),
        ({"idempotent": "no"}, "idempotent"),
        ({"reconcile": True}, "reconcile"),
    ],
)
def test_an_option_that_would_be_ignored_is_refused(options, named):
    with pytest.raises(SetupError, match=named):
        tool(refund, **options)


def test_a_tool_that_is_given_again_keeps_its_options_and_takes_the_new_ones():
    first = tool(refund, effect="read", once=True, approval=lambda context: True)
    second = tool(first, approval=lambda amount: amount > 100, reconcile=refund)
    args = {"order": 17, "amount": 5}
    assert (second.name, second.effect, second.once) == ("refund", "read", True)
    assert second.parameters == first.parameters
    assert outcome(second, second.approval, args) is False
    assert outcome(second, second.reconcile, args) == "17 5 none"
    assert outcome(first, tool(first, name="pay_back").approval, args) is True
