"""Replies in a model's own chat format, with its calls held to their schemas."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from bethink.core.messages import Json, Message
from bethink.core.model import Completion, DeltaCallback, Piece, Prompt, ReplyConstraint, Usage
from bethink.core.text import shared_start
from bethink.core.tool import Tool
from bethink.models import chat, wire
from bethink.models.local.call_format import CallFormat
from bethink.models.local.control_tokens import END_THINK
from bethink.models.local.engine import Engine
from bethink.models.local.grammar import call_grammar, json_grammar, native_grammar, plain_grammar
from bethink.models.local.guesses import Evidence
from bethink.models.local.repetition import is_cycling

if TYPE_CHECKING:
    from bethink.models.local.template import ChatTemplate

_ASK_USER = "ask_user"
# Without this, a small model refuses whatever no tool covers. With it, it also refuses some of what
# they do cover, so it is shown only once the model has chosen to make no call.
_NO_TOOL = (
    Message("user", "How many legs has a spider?"),
    Message("assistant", "No tool is for that. A spider has eight."),
)

Send = Callable[[Json], Awaitable[Json]]


@dataclass(frozen=True)
class NativeChat:
    engine: Engine
    template: "ChatTemplate"
    call_format: CallFormat

    def body(self, prompt: Prompt) -> dict[str, Json]:
        """The request for a reply without thinking."""
        text = self.template.render(prompt.messages, prompt.tools)
        if prompt.text_format:
            return {"prompt": text, "grammar": plain_grammar(prompt.text_format)}
        if not prompt.tools:
            return {"prompt": text}
        allowed = prompt.constraint or ReplyConstraint()
        return {
            "prompt": text,
            "grammar": native_grammar(
                self.call_format, prompt.tools, allowed.schema, thought=bool(allowed.thought)
            )
            if allowed.answer
            else call_grammar(self.call_format, allowed.tools, thought=True),
            "n_probs": 1,
            # In some vocabularies they are control tokens, which are left out of a reply.
            "preserved_tokens": [self.call_format.start_tag, self.call_format.end_tag],
        }

    def prefix(self, opening: Sequence[Message], tools: Sequence[Tool], *, think: bool) -> str:
        """The start of the prompt that is the same whatever the user says after `opening`."""
        think = think and self.template.can_think
        texts = [
            self.template.render([*opening, Message("user", said)], tools, think=think)
            for said in "ab"
        ]
        return texts[0][: shared_start(*texts)]

    async def complete(self, prompt: Prompt, sampling: dict[str, Json], budget: int) -> Completion:
        """One reply. It first thinks for at most `budget` tokens, with no grammar to obey."""
        body, reasoning, usages = self.body(prompt) | sampling, "", list[Usage]()

        async def send(request: Json, on_delta: DeltaCallback | None = None) -> Json:
            [response] = await self.engine.send(request, on_delta, is_cycling)
            usages.append(chat.read_usage(response))
            return response

        if budget and self.template.can_think:
            opening = self.template.render(prompt.messages, prompt.tools, think=True)
            thinking = {"prompt": opening, "max_tokens": budget, "stop": [END_THINK]}
            thinking["preserved_tokens"] = [END_THINK]
            reasoning = raw_reply(await send(sampling | thinking, _as_reasoning(prompt))).text
            body["prompt"] = f"{opening}{reasoning}\n{END_THINK}\n\n"
        elif prompt.tools and all(message.role != "assistant" for message in prompt.messages):
            start = raw_reply(await send(body | {"max_tokens": 1})).text
            if not start.startswith(("<", "{")):
                system = [message for message in prompt.messages[:1] if message.role == "system"]
                messages = [*system, *_NO_TOOL, *prompt.messages[len(system) :]]
                body["prompt"] = self.template.render(messages, prompt.tools)
        stream = prompt.on_delta and _TextStream(prompt.on_delta, self.call_format, prompt)
        reply = await self._without_guesses(await send(body, stream), prompt, body, send)
        if stream:
            stream.show(reply.text)
        # It is one reply, and its prompt is counted once.
        usage = replace(usages[0], output_tokens=sum(one.output_tokens for one in usages))
        return Completion((replace(reply, reasoning=reasoning),), usage)

    def read(self, response: Json, prompt: Prompt) -> Message:
        reply, must_call = raw_reply(response), not (prompt.constraint or ReplyConstraint()).answer
        if not prompt.tools:
            return reply
        return self.call_format.read(reply, prompt.tools, prompt.messages, must_call=must_call)

    async def _without_guesses(
        self, response: Json, prompt: Prompt, body: dict[str, Json], send: Send
    ) -> Message:
        """Drop the calls with a made-up argument. If none is left, look it up, or ask for it."""
        reply, evidence = self.read(response, prompt), Evidence.of(prompt)
        guesses = [evidence.guessed(call, _tokens(response)) for call in reply.calls]
        # A later call may depend on one that is dropped.
        calls = reply.calls[: next((n for n, names in enumerate(guesses) if names), None)]
        if calls or not reply.calls:
            return replace(reply, calls=calls)
        call, wanted = reply.calls[0], " and the ".join(guesses[0]).replace("_", " ")

        async def go_on(opening: str, grammar: str) -> Json:
            return await send(body | {"prompt": body["prompt"] + opening, "grammar": grammar})

        if finders := evidence.finders(call):
            opening = f"I will look up the {wanted} first."
            response = await go_on(f"{opening}\n", call_grammar(self.call_format, finders))
            for lookup in self.read(response, prompt).calls:
                if evidence.is_worth_making(lookup, call, _tokens(response)):
                    return _followed_by(reply, Message("assistant", opening, (lookup,)))
        question = f"Could you tell me the {wanted}?"
        if any(tool.name == _ASK_USER for tool in prompt.tools):
            asking = wire.raw_calls([(None, _ASK_USER, {"question": question})], prompt.messages)
            return _followed_by(reply, Message("assistant", "", asking))
        if schema := prompt.constraint and prompt.constraint.schema:  # a question does not fit it
            opening = f"I cannot do that without the {wanted}.\n"
            return raw_reply(await go_on(opening, json_grammar(schema)))
        return _followed_by(reply, Message("assistant", question))


def _followed_by(reply: Message, rest: Message) -> Message:
    """The text before a dropped call is kept, since it may have been streamed."""
    return replace(rest, text=f"{reply.text}\n{rest.text}".strip())


def _tokens(response: Json) -> list[Json]:
    tokens: list[Json] = (response["choices"][0].get("logprobs") or {}).get("content", [])
    return tokens


def raw_reply(response: Json) -> Message:
    [choice] = response["choices"]
    text = choice["text"] if "text" in choice else choice["message"].get("content", "")
    return Message("assistant", text.strip(), cut=choice["finish_reason"] == "length")


def _as_reasoning(prompt: Prompt) -> DeltaCallback | None:
    on_delta = prompt.on_delta
    return (lambda _, text: on_delta("reasoning", text)) if on_delta else None


@dataclass
class _TextStream:
    """Passes on the text of a reply, and holds back what may be a call."""

    on_delta: DeltaCallback
    call_format: CallFormat
    prompt: Prompt
    written: str = ""
    shown: int = 0

    def __call__(self, _: Piece, text: str) -> None:
        self.written = (self.written + text).lstrip()
        self.show(self.call_format.before_calls(self.written, self.prompt.tools))

    def show(self, text: str) -> None:
        if len(text) > self.shown:
            self.on_delta("text", text[self.shown :])
            self.shown = len(text)
