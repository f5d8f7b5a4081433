"""Plan and execute: write a plan, carry out its items, and plan again when one breaks it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace

from bethink.context import RunContext, Strategy
from bethink.core import checks
from bethink.core.events import Planned, Question
from bethink.core.messages import Call, Message
from bethink.core.model import Model, Request, TextFormat
from bethink.core.state import State
from bethink.core.stop import StopRun
from bethink.core.text import shorten
from bethink.judges.guard import USERS
from bethink.models import notation
from bethink.models.replies.lists import listed
from bethink.strategies import subtasks
from bethink.strategies.plan import outline
from bethink.strategies.plan.items import advance, reported
from bethink.strategies.plan.outline import PLAN, Item, PlanState
from bethink.tools import catalog

_PROMPT = (
    "Do not do the task: plan it, in as few items as it takes. Each item goes to a worker who "
    "has the tools, and reports back. Add no item for the final answer."
)
_MAX_TOOLS = 128
_MAX_ITEMS = 10  # that a model under a grammar may write


@dataclass(frozen=True)
class Plan:
    """Runs each item with `inner`, and those that do not need one another at once.

    Args:
        planner: The model that writes the plan. By default the agent's, which does the rest.
        review: Whether a person approves each plan before it is carried out.
        replans: How often the plan may be written again.
    """

    inner: str | Strategy = "react"
    _: KW_ONLY
    planner: str | Model | None = None
    review: bool = False
    replans: checks.NonNegative = 2

    name, composite, breadth = "plan", True, 3

    def __post_init__(self) -> None:
        checks.validate_fields(self)

    @property
    def models(self) -> list[str | Model | None]:
        return [self.planner]

    async def step(self, state: State, ctx: RunContext) -> State:
        """Write the plan, have it reviewed, take its items further, or answer."""
        if not (plan := state.get(PLAN)).items:
            return await ctx.without(*USERS).step(self._write, state)
        if not plan.approved:
            return await self._review(state, plan, ctx)
        if plan.reported:  # the answer was sent back, and more may have to be done
            return await ctx.step("react", state)
        if not state.held and (failed := next((i for i in plan.items if i.failed), None)):
            if plan.replans == self.replans:
                reason = f"the plan broke at {shorten(failed.text, 100)!r}: {failed.outcome}"
                raise _stuck(shorten(reason, 600), reported(state, plan, ctx))
            state = state.set(PLAN, replace(plan, replans=plan.replans + 1))
            return await ctx.without(*USERS).step(self._write, state)
        if any(item.outcome is None for item in plan.items):
            inside = ctx.without("check", "output", "reward").replace(schema=None)
            return await advance(state, self.inner, inside)
        return await ctx.replace(tools=()).step("react", reported(state, plan, ctx))

    async def _write(self, state: State, ctx: RunContext) -> State:
        """What has been done stays, and the rest is written anew."""
        shown = [one for one in ctx.tools if not one._finds_tools]
        if len(shown) > _MAX_TOOLS:  # by words alone, which gives the same on a resume
            count = _MAX_TOOLS // 4
            shown = catalog.search(shown, state.task, count, None) or shown[:count]
        plan, tools = state.get(PLAN), "\n".join(map(notation.describe, shown)) or "none"
        prompt = f"{_PROMPT}\n\nThe tools:\n{tools}\n\n{outline.FORMAT}"
        request = Request(state.note(prompt).history, text_format=TextFormat(items=_MAX_ITEMS))
        if self.planner is None:
            request = ctx.adapter(state).guide_plan(state, request)
        ended = _ended(plan.items)
        if plan.items:
            so_far = outline.written(PlanState(ended), state.model_info.room // 2)
            told = [
                f"Items so far:\n{so_far}" if ended else "",
                subtasks.effects(state),
                f"Plan only what is left to do, numbering from {len(ended) + 1}.",
            ]
            request = _with_note(request, "\n\n".join(filter(None, told)))
        for asked in (request, _with_note(request, "Keep the plan short.")):
            [reply] = (await ctx.complete(asked, model=self.planner, step=True)).replies
            if not reply.cut:  # half an item may say the opposite of the whole
                state = replace(state, steps=state.steps + 1, rejected=None)
                plan = replace(plan, items=ended, approved=not self.review)
                return await _adopt(state, plan, reply.text, ctx)
        raise StopRun("stuck", "the plan was cut off before its end, twice", cause="plan_failed")

    async def _review(self, state: State, plan: PlanState, ctx: RunContext) -> State:
        """A person is asked about the plan that a search chooses, not about each that it tries."""
        text = outline.written(plan)
        call = Call("plan", {"plan": "\n".join(text.split("\n")[len(_ended(plan.items)) :])})
        if ctx.speculative:
            return replace(state, held=(call,))
        decision = await ctx.ask(Question("plan", f"Is this plan right?\n{text}", call))
        state = replace(state, held=())
        if decision.is_refusal:
            if not decision.text:
                raise StopRun("failed", "a person refused the plan", cause="denied")
            state = state.note(f"A person refused this plan:\n{text}\nWhy: {decision.text}")
            return await ctx.without(*USERS).step(self._write, state)
        if decision.text:
            state = state.note(f"A person approved the plan, and says: {decision.text}")
        plan = replace(plan, approved=True)
        if decision.args is None:
            return state.set(PLAN, plan)
        if not listed(edited := decision.args["plan"]):
            edited = "\n".join(f"- {line}" for line in edited.splitlines())
        return await _adopt(state, plan, edited, ctx)


def _with_note(request: Request, text: str) -> Request:
    return replace(request, history=request.history.add(Message("note", text)))


def _stuck(reason: str, state: State) -> StopRun:
    return StopRun("stuck", reason, cause="plan_failed", state=state, wrap_up=True)


def _ended(items: Sequence[Item]) -> tuple[Item, ...]:
    """A failure stays on record, and no longer counts against the plan."""
    return tuple(
        Item(outline.filled_in(item, items), outcome=f"{'FAILED: ' * item.failed}{item.outcome}")
        for item in items
        if item.outcome is not None
    )


async def _adopt(state: State, plan: PlanState, text: str, ctx: RunContext) -> State:
    done = _ended(plan.items)
    items = outline.read(text, done)
    if done and len(items) == len(done):
        raise _stuck(f"the planner saw no way on: {shorten(text, 400)}", reported(state, plan, ctx))
    if not items:
        await ctx.notify("plan", "no list was written, so the task is done as one item")
        items = (Item(state.task),)
    plan = replace(plan, items=items)
    await ctx.emit(Planned(outline.written(plan)))
    return state.set(PLAN, plan)
