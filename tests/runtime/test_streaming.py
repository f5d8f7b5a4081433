import asyncio
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import Agent, Call, Guard, Guards, tool
from bethink.events import Called, Delta, Ended
from bethink.models.replies.drafts import Drafts
from bethink.testing import ScriptedModel
from shop import FIND, Shop

LONG = "The order is number 17, and it holds one lamp."


class Dripping(ScriptedModel):
    async def complete(self, prompt):
        completion = await super().complete(replace(prompt, on_delta=None))
        for letter in completion.replies[0].text:
            prompt.on_delta("text", letter)
        return completion


def shown(events, kind="answer"):
    pieces = []
    for event in events:
        if isinstance(event, Delta) and event.kind == kind:
            pieces.append(event.text)
        elif kind == "answer" and isinstance(event, Delta) and event.kind == "withdrawn":
            pieces.clear()
    return pieces


def test_labelled_thoughts_and_calls_stay_out_of_the_answer():
    script = [f"Thought: I must find it.\nAction: {FIND}", f"Thought: Found.\nAnswer: {LONG}\n"]
    events = list(Agent(Dripping(script), Shop().tools, protocol="text").stream("?"))
    assert "".join(shown(events)) == LONG
    assert len(shown(events)) > 20
    assert "".join(shown(events, "thought")).split() == ["I", "must", "find", "it.", "Found."]
    assert not shown(events, "withdrawn")


@pytest.mark.parametrize("first", [f"Let me look for that order first.\nAction: {FIND}", LONG * 2])
def test_what_proves_not_to_be_the_answer_is_withdrawn(first):
    agent = Agent(Dripping([first, LONG]), Shop().tools, check=lambda answer: answer == LONG)
    events = list(agent.stream("?"))
    assert ("".join(shown(events)), len(shown(events, "withdrawn"))) == (LONG, 1)


@given(
    st.lists(st.sampled_from(["Answer: ", "Thought: ", "Action: x", "\n", "<think>", " ", LONG])),
    st.none() | st.sampled_from([LONG, "other"]),
)
def test_the_deltas_always_add_up_to_the_answer(pieces, answer):
    drafts = Drafts((events := []).append)
    for piece in pieces:
        drafts.on_delta("text", piece)
    drafts.see(Ended("done", answer))
    assert "".join(shown(events)) == (answer or "")


def test_a_run_resumes_straight_after_its_stream_is_left():
    async def leave_and_resume():
        agent = Agent(
            ScriptedModel(lambda sent: "ok" if len(sent) > 2 else Call("wait", {})), [wait]
        )
        async for event in (stream := agent.stream("?")):
            if isinstance(event, Called):
                break
        return await agent.aresume(stream.id)

    @tool(effect="read")
    async def wait():
        await asyncio.sleep(0.1)

    assert asyncio.run(leave_and_resume()).answer == "ok"


class Redacting(Guard):
    async def around_model(self, request, ctx, call_next):
        completion = await call_next(request)
        replies = (replace(one, text=one.text.replace("17", "**")) for one in completion.replies)
        return replace(completion, replies=tuple(replies))


def test_nothing_is_streamed_before_a_guard_has_seen_it_unless_it_allows_that():
    guard = Redacting()
    agent = Agent(ScriptedModel([LONG]), guards=Guards(custom=[guard]))
    deltas = [event.text for event in agent.stream("?") if isinstance(event, Delta)]
    assert deltas == [LONG.replace("17", "**")]
    guard.allows_streaming = True
    events = agent.replace(model=Dripping([LONG])).stream("?")
    assert sum(isinstance(event, Delta) for event in events) > 5
