"""The adapter for a capable model, which needs no help."""

from dataclasses import replace

from bethink.adapters import examples, prompts
from bethink.core.messages import Message
from bethink.core.model import Completion, ModelInfo, Prompt, Request
from bethink.core.state import State
from bethink.models.replies import typed
from bethink.models.replies.reader import Reading, read_message


class Adapter:
    max_tests = 6
    """How many unit tests the model is asked to write."""
    max_failures: int | None = None
    """How many failed tests it is shown."""
    shows_failed_answer = True
    takes_bare_task = True
    """With no examples, a task may be put to it with no instructions about the reply's format."""

    def __init__(self, info: ModelInfo) -> None:
        self.info = info
        self.is_embedded = info.grammar
        """It has one cache, so it samples in batches and holds one conversation at a time."""
        self.max_observation: int | None = None
        """In characters, where the model reads less well than its window would allow."""

    def with_examples(self, state: State, request: Request, *, built_in: bool) -> Request:
        recalled = (one for one in state.get(examples.RECALLED) if request.tools or not one.moves)
        shown = examples.with_thoughts(
            (*request.examples, *recalled), request.thoughts is not False
        )
        fitting = examples.fitting(request.tools, request.thoughts, self.info.needs_guidance)
        return replace(request, examples=shown, primer=fitting if built_in else ())

    def guide_step(self, state: State, request: Request, attempt: int) -> tuple[State, Request]:
        """Add hints to the state, and constraints to the request."""
        return state, request

    def guide_plan(self, state: State, request: Request) -> Request:
        return request

    def guide_reflection(self, state: State, request: Request, question: str) -> Request:
        return request

    def subtask(self, item: str, briefing: str) -> str:
        """The task for an item of a plan. `briefing` has the item in its context."""
        return briefing

    def final_question(self, task: str) -> str:
        return "Now answer the task."

    def render(self, request: Request) -> Prompt:
        """The prompt for a request whose tools, if it has any, are not offered natively."""
        if wanted := request.text_format:
            return prompts.unstructured(request, wanted, is_constrained=self.info.grammar)
        return self._render_step(request)

    def render_native(self, request: Request) -> Prompt:
        """The prompt for a request whose tools are offered natively."""
        return prompts.natively(request, hedge=self.info.native is None)

    def _render_step(self, request: Request) -> Prompt:
        return prompts.in_text(request)

    def parse(self, request: Request, completion: Completion, reply: Message) -> Reading:
        """What cannot be read comes back as a call with a problem."""
        reading = read_message(reply, request.tools, prose=completion.native)
        thought = "\n".join(filter(None, [reply.reasoning.strip(), reading.thought]))
        if request.schema:
            reading = typed.as_json(reading, reply, request.schema)
        return replace(reading, thought=thought)
