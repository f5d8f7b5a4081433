"""What must hold of any model, whether it is real or a strict server that follows `script`."""

import struct
import zlib

import pytest
from pydantic import BaseModel

import bethink
from bethink import Agent, Call, Image, ToolError
from bethink.events import Delta
from services.script import Reply

ADA, BOB = Call("locker_of", {"name": "Ada"}), Call("locker_of", {"name": "Bob"})
TASK = "Which locker is Ada's? Look it up."
FIRST, LAST = Reply(ADA, thought="I must look."), Reply("It is 4172.", thought="Now I know.")


@bethink.tool(effect="read")
def locker_of(name: str):
    """Give the number of a person's locker, from their first name."""
    if name not in (lockers := {"Ada": 4172, "Bob": 9035}):
        raise ToolError(f"{name} is on file as Ada. Look that name up.")
    return f"{name} has locker {lockers[name]}."


@bethink.tool(effect="read")
def photograph():
    """Take a picture of the door."""
    return Image.of(RED_SQUARE)


class Locker(BaseModel):
    owner: str
    number: int


def _png(side, colour):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + bytes(colour) * side) * side)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [header, pixels, b"IEND"]))


RED_SQUARE = _png(64, (255, 0, 0))


def calls_in(result):
    return [call for step in result.steps for call in step.calls]


def deltas(events, kind):
    """What a reader is left with: text that was withdrawn is gone."""
    text = ""
    for event in events:
        if isinstance(event, Delta):
            if event.kind == kind:
                text += event.text
            elif (event.kind, kind) == ("withdrawn", "answer"):
                text = ""
    return text


class Cases:
    """A subclass gives the fixtures `model` and `script`."""

    @pytest.fixture
    def agent(self, model):
        return Agent(model, [locker_of], max_steps=6)

    def test_an_answer_with_no_tools(self, model, script):
        script("Paris.")
        result = Agent(model).run("What is the capital of France?").raise_for_status()
        assert "Paris" in result.answer

    def test_a_call(self, agent, script):
        script(FIRST, LAST)
        result = agent.run(TASK).raise_for_status()
        assert "4172" in result.answer
        assert calls_in(result) == [ADA]
        assert result.usage.input_tokens > result.usage.model_calls > 1
        assert agent.replay(result.id) == result

    def test_parallel_calls(self, agent, script):
        script(Reply("I will look.", ADA, BOB, thought="Both at once."), "4172 and 9035.")
        result = agent.run("Look up the lockers of Ada and Bob, both at once.").raise_for_status()
        assert sorted(result.steps[0].calls, key=str) == [ADA, BOB]
        assert "4172" in result.answer and "9035" in result.answer

    def test_a_tool_error_is_acted_on(self, agent, script):
        script(Call("locker_of", {"name": "Augusta"}), FIRST, LAST)
        result = agent.run("Which locker is Augusta's? Look it up.").raise_for_status()
        assert result.steps[0].observations[0].error
        assert "4172" in result.answer

    def test_a_resume_from_the_journal(self, model, script):
        script(FIRST, LAST)
        tools = [bethink.tool(locker_of.function, approval=True)]
        waiting = Agent(model, tools).run(TASK)
        assert waiting.status == "waiting"
        result = Agent(model, tools).resume(waiting.id, bethink.Decision.approve())
        assert "4172" in result.raise_for_status().answer

    def test_a_follow_up(self, agent, script):
        script(FIRST, LAST, Reply(BOB, thought="Once more."), "It is 9035.")
        result = agent.run("And Bob's?", after=agent.run(TASK).id).raise_for_status()
        assert "9035" in result.answer

    def test_a_typed_answer_with_tools(self, model, script):
        script(FIRST, '{"owner": "Ada", "number": 4172}')
        result = Agent(model, [locker_of], output=Locker).run(TASK).raise_for_status()
        assert result.output == Locker(owner="Ada", number=4172)

    def test_an_image_from_a_tool(self, model, script):
        script(Call("photograph", {}), "It is red.")
        result = Agent(model, [photograph]).run("Take a picture. What colour is the door?")
        assert "red" in result.raise_for_status().answer.lower()

    def test_a_stream(self, agent, script):
        script(Reply("I will look.", ADA, BOB, thought="Both."), LAST)
        stream = agent.stream(TASK)
        events = list(stream)
        assert deltas(events, "answer") == stream.result.raise_for_status().answer
        assert "4172" in stream.result.answer
        assert ADA in [one.call for one in events if isinstance(one, bethink.events.Observed)]
        assert stream.result.usage.output_tokens > 0
