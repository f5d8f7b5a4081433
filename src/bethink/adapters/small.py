"""Adapters for small models, which decode under a grammar and have no tool calls of their own."""

from dataclasses import replace

from bethink.adapters.base import Adapter
from bethink.adapters.prompts import planning, typed_answer, with_system
from bethink.core.episode import TOOL
from bethink.core.messages import Call
from bethink.core.model import ModelInfo, Prompt, ReplyConstraint, Request, TextFormat
from bethink.core.state import State
from bethink.core.tool import Tool
from bethink.models import notation

_BREVITY = "Work out the answer to each question. Keep the answer short."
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
_MAX_SPLITS = 3
_MAX_LEADS = 2  # for one task; each page more costs seconds, and distracts


class SmallModelAdapter(Adapter):
    max_tests = 2  # it is right only about the task's own examples
    max_failures = 1
    shows_failed_answer = False  # it would copy it

    def __init__(self, info: ModelInfo) -> None:
        super().__init__(info)
        self.max_observation = 2 * info.room

    def guide_step(self, state: State, request: Request, attempt: int) -> tuple[State, Request]:
        """Siblings in a search each take another lead, and the rest choose for themselves."""
        has_thought = state.history.last and state.history.last.text == notation.GO_ON
        thought, tools = False if has_thought else request.thoughts, request.tools
        if leads := _leads(state, tools)[attempt : attempt + 1]:
            constraint = _one_of(leads, tools, bool(thought))
            return state, replace(request, constraint=constraint)
        if thought is None and not (self.info.fine_tuned or state.receipts):
            thought = True
        if state.episode:
            actions = [Call(TOOL, {"action": action}) for action in state.episode.actions]
            others = tuple(tool for tool in tools if tool.name != TOOL or not actions)
            constraint = replace(_one_of(actions, tools, thought), tools=others)
            return state, replace(request, constraint=constraint)
        if state.latest and not self.info.fine_tuned:
            state = state.hint(notation.reminder(state.task))
        constraint = ReplyConstraint(thought, tuple(t for t in tools if not _is_repeated(t, state)))
        return state, replace(request, history=state.history, constraint=constraint)

    def guide_plan(self, state: State, request: Request) -> Request:
        """It cannot follow instructions to plan, so it is shown made-up questions being split."""
        return planning(state, _SPLIT, _SPLITS, _MAX_SPLITS)

    def guide_reflection(self, state: State, request: Request, question: str) -> Request:
        """It is slow to read, and work that is only a reply is in its cache already."""
        if state.answer and not (state.receipts or state.thoughts or state.summaries):
            return replace(request, history=state.note(question).history)
        return request

    def subtask(self, item: str, briefing: str) -> str:
        return item  # it would answer the whole task if it saw that

    def final_question(self, task: str) -> str:
        return notation.reminder(task)

    def _render_step(self, request: Request) -> Prompt:
        """It follows a pattern far better than an instruction, so the examples are dialogues."""
        tools, rules = request.tools, notation.rules(request.tools, request.thoughts)
        additions = [_BREVITY, rules, typed_answer(request.schema)]
        system, *conversation = with_system(request, additions, native=False)
        examples = request.primer + request.examples
        shown = (m for one in examples for m in notation.acted_out(one, tools, remind=True))
        constraint = replace(request.constraint, schema=request.schema)
        messages = system, *(replace(message, hint=True) for message in shown), *conversation
        return Prompt(messages, constraint=constraint, samples=request.samples)


class FineTunedAdapter(SmallModelAdapter):
    """For a model that `train` made. It is shown no rules, examples or reminders."""

    takes_bare_task = False

    def with_examples(self, state: State, request: Request, *, built_in: bool) -> Request:
        return replace(request, examples=())

    def render(self, request: Request) -> Prompt:
        wanted = request.text_format
        if not (labels := wanted and (wanted.labels or wanted.ends_in)):
            return super().render(request)
        system, *_, case = as_taught(request).messages
        constraint = ReplyConstraint(False, answers=labels)
        return Prompt((system, case), constraint=constraint, text_format=TextFormat(labels))

    def _render_step(self, request: Request) -> Prompt:
        return as_taught(request)


def as_taught(request: Request) -> Prompt:
    """Training uses this too. Users keep the models that they trained, so it must never change."""
    additions = [typed_answer(request.schema), "\n".join(map(notation.describe, request.tools))]
    messages = with_system(request, additions, native=False)
    constraint = replace(request.constraint, schema=request.schema)
    return Prompt(tuple(messages), constraint=constraint, samples=request.samples)


def _one_of(calls: list[Call], tools: tuple[Tool, ...], thought: bool | None) -> ReplyConstraint:
    written = tuple(notation.write_call(call, tools) for call in calls)
    return ReplyConstraint(thought, calls=written, answer=False)


def _leads(state: State, tools: tuple[Tool, ...]) -> list[Call]:
    """The calls that the last observation suggests, if they change nothing outside the run."""
    harmless = {tool.name for tool in tools if tool.effect != "external"}
    made = {receipt.call.key for receipt in state.receipts}
    offered = {call.key for receipt in state.receipts for call in receipt.observation.leads}
    if len(made & offered) >= _MAX_LEADS:
        return []
    leads = (call for receipt in state.latest for call in receipt.observation.leads)
    return [call for call in leads if call.tool in harmless and call.key not in made]


def _is_repeated(tool: Tool, state: State) -> bool:
    """Once it has made the same call twice, it would go on making it for ever."""
    keys = [receipt.call.key for receipt in state.receipts if receipt.call.tool == tool.name]
    return not tool.polling and len(set(keys)) < len(keys)
