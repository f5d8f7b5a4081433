"""Plan and execute: write a plan, carry out its items, and plan again when one breaks it."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from bethink.core import checks
from bethink.core.errors import SetupError
from bethink.core.events import Planned, Question
from bethink.core.messages import Call, History, Message
from bethink.core.model import Model, Request, TextFormat
from bethink.core.state import Item, PlanState, State, Step
from bethink.core.text import shorten
from bethink.models import notation
from bethink.models.replies.lists import listed
from bethink.runtime import approvals
from bethink.runtime.model_calls import ask
from bethink.runtime.scope import current
from bethink.runtime.stop import StopRun, preserve_state
from bethink.strategies import parts
from bethink.strategies.plan import outline
from bethink.strategies.plan.items import carry_on, reported
from bethink.strategies.react import react
from bethink.strategies.turn import StrategyConfig

if TYPE_CHECKING:
    from bethink.strategies import Strategy

_BRIEF = (
    "Do not do the task: plan it, in as few items as it takes. Each item goes to a worker who "
    "has the tools, and reports back. Add no item for the final answer."
)
# A small model cannot follow that. It is shown questions being split, about made-up things.
_SPLIT = "Split the question into the simple questions that must be answered first."
_SPLITS = {
    "When was the owner of Cobalt Mills founded?": (
        "1. Who owns Cobalt Mills? [needs: none]\n2. When was {1} founded? [needs: 1]"
    ),
    "Who is older, Lena Voss or Omar Hale?": (
        "1. When was Lena Voss born? [needs: none]\n2. When was Omar Hale born? [needs: none]"
    ),
    "The man who scored the film Salt Road plays in what Welsh band?": (
        "1. Who scored the film Salt Road? [needs: none]\n"
        "2. What Welsh band does {1} play in? [needs: 1]"
    ),
}
_MOST_ITEMS, _MOST_SPLITS = 10, 3  # that a model under a grammar may write


@dataclass(frozen=True)
class Plan:
    """Runs each item with `inner`, and those that do not need one another at once.

    Args:
        planner: The model that writes the plan. By default the agent's, which does the rest.
        review: Whether a person approves each plan before it is carried out.
        replans: How often the plan may be written again.
    """

    inner: "Strategy" = "react"
    _: KW_ONLY
    planner: str | Model | None = None
    review: bool = False
    replans: int = 2

    def __post_init__(self) -> None:
        checks.must_be(bool, "True or False", review=self.review)
        if not isinstance(self.replans, int) or self.replans < 0:
            raise SetupError(f"replans must be a whole number from 0, not {self.replans!r}")


def plan(settings: Plan, kit: StrategyConfig, inner: Callable[[StrategyConfig], Step]) -> Step:
    """One turn writes the plan, has it reviewed, takes its items further, or answers."""
    write = kit.aside(partial(_write, settings, kit))
    work = inner(replace(kit.without("check", "output", "reward"), schema=None))
    conclude, mend = react(replace(kit, tools=())), react(kit)

    async def turn(state: State) -> State:
        if (agenda := state.plan) is None:
            return await write(state)
        if not agenda.agreed:
            return await _review(state, agenda, write)
        if agenda.reported:  # the answer was sent back, and more may have to be done
            return await mend(state)
        if not state.held and (broken := next((i for i in agenda.items if i.broke), None)):
            if agenda.replans == settings.replans:
                reason = f"the plan broke at {shorten(broken.text, 100)!r}: {broken.outcome}"
                with preserve_state(reported(state, agenda)):
                    raise StopRun("stuck", shorten(reason, 600), may_wrap_up=True)
            return await write(replace(state, plan=replace(agenda, replans=agenda.replans + 1)))
        if any(item.outcome is None for item in agenda.items):
            return await carry_on(state, work, kit.tools)
        return await conclude(reported(state, agenda))

    return turn


async def _write(settings: Plan, kit: StrategyConfig, state: State) -> State:
    """What has been done stays, and the rest is written anew."""
    agenda = state.plan or PlanState(())
    ended = _ended(agenda.items)
    is_small = state.model_info.needs_guidance and settings.planner is None
    request = _split(state) if is_small else _briefed(state, kit)
    if agenda.items:
        account = outline.written(replace(agenda, items=ended), state.model_info.room // 2)
        told = [
            f"Items so far:\n{account}" if ended else "",
            parts.effects(state),
            f"Plan only what is left to do, numbering from {len(ended) + 1}.",
        ]
        note = Message("note", "\n\n".join(filter(None, told)))
        request = replace(request, history=request.history.add(note))
    planner = kit.speaker_for(settings.planner)
    [reply] = (await ask(request, speaker=planner)).replies
    if reply.cut:  # half an item may say the opposite of the whole
        shorter = request.history.add(Message("note", "Keep the plan short."))
        [reply] = (await ask(replace(request, history=shorter), speaker=planner)).replies
    if reply.cut:
        raise StopRun("stuck", "the plan was cut off before its end, twice")
    state = replace(state, steps=state.steps + 1, rejected=None)
    agenda = replace(agenda, items=ended, agreed=not settings.review)
    return await _adopted(state, agenda, reply.text)


def _ended(items: Sequence[Item]) -> tuple[Item, ...]:
    """A failure stays on record, and no longer counts against the plan."""
    return tuple(
        Item(outline.filled_in(item, items), outcome=f"{'FAILED: ' * item.broke}{item.outcome}")
        for item in items
        if item.outcome is not None
    )


async def _adopted(state: State, agenda: PlanState, text: str) -> State:
    done = _ended(agenda.items)
    items = outline.read(text, done)
    if done and len(items) == len(done):
        reason = f"the planner saw no way on: {shorten(text, 400)}"
        with preserve_state(reported(state, agenda)):
            raise StopRun("stuck", reason, may_wrap_up=True)
    if not items:
        await current().emit_notice("plan", "no list was written, so the task is done as one item")
        items = (Item(state.task),)
    agenda = replace(agenda, items=items)
    await current().mark(Planned(outline.written(agenda)))
    return replace(state, plan=agenda)


def _briefed(state: State, kit: StrategyConfig) -> Request:
    tools = "\n".join(map(notation.describe, kit.tools)) or "none"
    brief = f"{_BRIEF}\n\nThe tools:\n{tools}\n\n{outline.FORMAT}"
    return Request(state.note(brief).history, text_format=TextFormat(items=_MOST_ITEMS))


def _split(state: State) -> Request:
    history = History().add(Message("system", _SPLIT))
    for question, split in _SPLITS.items():
        history = history.add(Message("user", question), Message("assistant", split))
    asked = (message for message in state.history if message.role in ("user", "note"))
    return Request(history.add(*asked), text_format=TextFormat(items=_MOST_SPLITS))


async def _review(state: State, agenda: PlanState, write: Step) -> State:
    """A person is asked about the plan that a search chooses, and not about each that it tries."""
    run, text = current(), outline.written(agenda)
    to_do = text.split("\n")[len(_ended(agenda.items)) :]
    call = Call("plan", {"plan": "\n".join(to_do)})
    if run.holding:
        return replace(state, held=(call,))
    question = Question("plan", f"Is this plan right?\n{text}", call)
    with run.within(run.next_path()) as scope:
        decision = await approvals.decide(scope, question)
    state = replace(state, held=())
    if decision.kind == "deny":
        if not decision.text:
            raise StopRun("failed", "a person refused the plan")
        return await write(state.note(f"A person refused this plan:\n{text}\nWhy: {decision.text}"))
    if decision.text:
        state = state.note(f"A person approved the plan, and says: {decision.text}")
    agenda = replace(agenda, agreed=True)
    if decision.args is None:
        return replace(state, plan=agenda)
    if not listed(edited := decision.args["plan"]):
        edited = "\n".join(f"- {line}" for line in edited.splitlines())
    return await _adopted(state, agenda, edited)
