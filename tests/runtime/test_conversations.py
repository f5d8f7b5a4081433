"""What a turn can start from, and what can follow it."""

import asyncio
import base64
from pathlib import Path

import pytest

from bethink import (
    Agent,
    Call,
    Context,
    Decision,
    DecisionError,
    Guards,
    ModelError,
    SetupError,
    Store,
    UnavailableError,
    ask_user,
    events,
    tool,
)
from bethink.core.errors import RefusedError
from bethink.runtime import conversation
from bethink.testing import ScriptedModel, assert_replays
from shop import FIND, REFUND, Shop, guards_in, sent

PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)
MAIL = Call("mail", {})


def mail():
    return "Mailed."


def test_an_open_approval_lapses_when_another_message_comes():
    shop = Shop(approval=True)
    agent = Agent(model := ScriptedModel([FIND, [MAIL, REFUND], "ok"]), [shop.tools, mail])
    agent.run("Refund it", id="r")
    assert agent.run("Never mind", after="r").status == "done"
    assert "were made:\nmail() → Mailed." in sent(model)
    assert f"has lapsed:\n{REFUND}" in sent(model)
    with pytest.raises(DecisionError, match="lapsed"):
        agent.resume("r", Decision.approve())
    assert (agent.resume("r").cause, shop.refunded) == ("superseded", [])
    assert len(assert_replays(agent, agent.config.store)) == 2


def test_a_specialists_approval_lapses_too():
    shop = Shop(approval=True)
    clerk = Agent(ScriptedModel([MAIL, REFUND]), [shop.tools, mail])
    model = ScriptedModel([Call("clerk", {"task": "Refund"}), "ok"])
    agent = Agent(model, [clerk.as_tool("clerk", "")])
    agent.run("Never mind", after=agent.run("Refund it").id)
    assert ("mail() → Mailed." in sent(model), f"lapsed:\n{REFUND}" in sent(model)) == (True, True)
    assert Store().runs(status="waiting") == []


def test_a_call_in_doubt_is_not_repeated_by_the_next_turn():
    made = []

    def refund(order: int, amount: int):
        made.append(order)
        raise TimeoutError

    agent = Agent(model := ScriptedModel([REFUND, REFUND]), [refund])
    result = agent.run("Did it work?", after=agent.run("Refund it").id)
    assert (result.status, made, f"is unknown:\n{REFUND}" in sent(model)) == ("waiting", [17], True)
    assert "with an unknown outcome" in result.question.text


@pytest.mark.parametrize("ending", [[ModelError("down")], [FIND, "So far so good."]])
def test_a_message_can_follow_a_failure_or_a_limit(ending):
    shop = Shop()
    agent = Agent(model := ScriptedModel([REFUND, *ending, "ok"]), shop.tools, max_steps=2)
    assert agent.run("Refund it", id="r").status in ("failed", "budget")
    assert agent.run("And?", after="r").status == "done"
    assert "did not finish" in sent(model)


@pytest.mark.parametrize("way", ["task", "stream", "specialist"])
def test_stop_lets_a_call_that_is_under_way_finish(way):
    log = []

    async def ship():
        log.append("label")
        await asyncio.sleep(0.1)
        log.append("parcel")
        return "Shipped."

    async def main():
        model = ScriptedModel([[Call("ship", {}), MAIL], "Stopped."])
        agent = Agent(model, [ship, tool(lambda: log.append("mail"), name="mail")])
        if way == "specialist":
            model = ScriptedModel([Call("clerk", {"task": "Ship"}), "Stopped."])
            agent = Agent(model, [agent.as_tool("clerk", "")])

        async def read():
            async for _ in agent.stream("Ship it", id="r"):
                pass

        task = asyncio.create_task(read() if way == "stream" else agent.arun("Ship it", id="r"))
        while not log:
            await asyncio.sleep(0.005)
        task.cancel()
        result = await agent.arun("Never mind", after="r")
        assert (result.status, task.cancelled(), log) == ("done", True, ["label", "parcel"])
        assert "ship() → Shipped." in sent(model)
        return agent

    agent = asyncio.run(main())
    assert len(assert_replays(agent, agent.config.store)) == 2


def test_a_cancelled_run_takes_no_approval_and_can_be_resumed():
    shop = Shop(approval=True)
    agent = Agent(ScriptedModel([REFUND, "It was not refunded."]), shop.tools)
    result = agent.cancel(agent.run("?", id="r").id)
    assert (result.status, result.cause, result.question) == ("failed", "cancelled", None)
    assert (agent.resume("r").status, shop.refunded) == ("done", [])


def test_files_are_attached_and_stored_once():
    Path("lamp.png").write_bytes(PNG)
    Path("notes.txt").write_bytes("Größe: 40 cm".encode("utf-16"))
    agent = Agent(model := ScriptedModel(["Seen.", "Still."]))
    agent.run("Look", id="r", files=["lamp.png", Path("notes.txt"), ("bill.pdf", b"%PDF-1.4")])
    result = agent.run("And?", after="r")
    asked = model.prompts[-1][1]
    assert asked.text == "Look\n\nAttached file notes.txt:\nGröße: 40 cm"
    assert (base64.b64decode(asked.images[0].data), asked.files[0].name) == (PNG, "bill.pdf")
    assert agent.replay(result.id) == result
    replied = next(e for e in Store().result("r").trace if isinstance(e, events.Replied))
    assert replied.prompt.added == (asked.digest,)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["missing.txt"], "cannot attach missing.txt"),
        ([("blob.bin", bytes(range(256)) * 4)], "cannot attach blob.bin"),
        ([("huge.png", PNG + bytes(4_000_000))], "larger than"),
        ([("a.txt", b"a")] * 21, "20 files at most"),
    ],
)
def test_a_file_that_cannot_be_attached_is_refused_before_the_run(files, cause):
    with pytest.raises(SetupError, match=cause):
        Agent(ScriptedModel([])).run("Look", files=files)
    assert Store().runs() == []


def test_a_conversation_is_exported_and_goes_on_from_its_messages():
    shop = Shop()
    agent = Agent(ScriptedModel([REFUND, "Refunded.", "A lamp."]), shop.tools)
    last = agent.run("What is it?", files=[("a.png", PNG)], after=agent.run("Refund 17").id)
    messages = Store().messages(last.id)
    assert [one["role"] for one in messages] == [
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
        "assistant",
    ]
    assert messages[1]["tool_calls"][0]["id"] == messages[2]["tool_call_id"]

    history = [{"role": "system", "content": "Speak French."}, *messages]
    agent = Agent(model := ScriptedModel(["Oui.", REFUND, "Déjà."]), shop.tools, instructions="Hi.")
    result = agent.run("Refund it", after=agent.run("Sure?", history=history).id)
    assert model.prompts[-1][0].text.startswith("Hi.\n\nSpeak French.")
    assert (len(shop.refunded), Store().messages(result.id)[:7]) == (1, history)


@pytest.mark.parametrize(
    "message",
    [
        "Hello",
        {"content": "Hello"},
        {"role": "robot", "content": "Hello"},
        {"role": "tool", "tool_call_id": "1", "content": "?"},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]},
    ],
)
def test_a_history_that_is_not_valid_is_refused(message):
    with pytest.raises(SetupError, match="message 2 of the history"):
        Agent(ScriptedModel([])).run("?", history=[{"role": "user", "content": "Hi"}, message])


def test_deps_reach_tools_specialists_and_instructions_and_are_not_stored():
    class Crm:
        secret = "s3cr3t-handle"

    seen = []

    @tool(approval=True)
    def note(context: Context):
        seen.append(context.deps)

    def instructions(context):
        return f"You serve {context.world['user']} with a {type(context.deps).__name__}."

    clerk = Agent(ScriptedModel([Call("note", {}), "ok"]), [note]).as_tool("clerk", "")
    model = ScriptedModel([Call("clerk", {"task": "Note it"}), "ok"])
    agent = Agent(model, [clerk], instructions=instructions)
    agent.run("?", id="r", world={"user": "kim"}, deps=Crm())
    result = agent.resume("r", Decision.approve(), deps=(crm := Crm()))
    assert (seen, model.prompts[0][0].text[:25]) == ([crm], "You serve kim with a Crm.")
    assert agent.replay("r") == result
    assert not any(
        b"s3cr3t" in path.read_bytes() for path in Path().glob("runs.db*") if path.is_file()
    )


def test_an_instructions_function_that_fails_fails_the_run():
    result = Agent(ScriptedModel([]), instructions=lambda context: context.world["user"]).run("?")
    assert (result.cause, "KeyError" in result.reason) == ("callback_error", True)


@pytest.mark.parametrize("strategy", ["react", "lats"])
def test_the_model_asks_the_user(strategy):
    def script(messages):
        if "reply with one of these" in messages[0].text:
            return "sure"
        is_told = messages[-1].role == "tool"
        return messages[-1].text if is_told else Call("ask_user", {"question": "Which lamp?"})

    agent = Agent(ScriptedModel(script), [ask_user], strategy=strategy)
    result = agent.run("Send a lamp", id="r")
    assert (result.status, result.cause, result.question.text) == (
        "waiting",
        "question",
        "Which lamp?",
    )
    with pytest.raises(DecisionError, match="must be answer or deny"):
        agent.resume("r", Decision.approve())
    assert agent.resume("r", Decision.answer("The blue one")).answer == "The blue one"


def test_a_message_in_place_of_an_answer_is_shown_with_the_question():
    model = ScriptedModel([Call("ask_user", {"question": "Which lamp?"}), "ok"])
    agent = Agent(model, [ask_user])
    agent.run("The blue one", after=agent.run("Send a lamp").id)
    assert "You had asked the user:\nWhich lamp?" in sent(model)


def test_the_next_model_replies_when_one_is_out_of_reach():
    first, second = (
        ScriptedModel(lambda _: UnavailableError("down", 0)),
        ScriptedModel([FIND, "ok"]),
    )
    second.name = "second"
    agent = Agent([first, second], Shop().tools).replace(max_steps=5)
    result = agent.run("?")
    assert (result.status, len(first.prompts), guards_in(result)) == (
        "done",
        2,
        ["retry", "fallback"],
    )
    assert {e.model for e in result.trace if isinstance(e, events.Replied)} == {"second"}
    assert agent.replay(result.id) == result
    assert agent.run("?").cause == "model_error"


def test_a_model_that_cannot_be_prepared_is_passed_over():
    result = Agent(["anthropic:has-no-key", ScriptedModel(["ok"])]).run("?")
    assert (result.status, guards_in(result)) == ("done", ["fallback"])


def test_a_resume_is_streamed_with_the_steps_of_its_specialists():
    shop = Shop(approval=True)
    clerk = Agent(ScriptedModel([REFUND, "Paid."]), shop.tools).as_tool("clerk", "")
    agent = Agent(ScriptedModel([Call("clerk", {"task": "Pay"}), "All done."]), [clerk])
    seen = list(stream := agent.stream_resume(agent.run("?").id, Decision.approve()))
    inner = [one.event for one in seen if isinstance(one, events.Nested) and one.name == "clerk"]
    assert [one.call for one in inner if isinstance(one, events.Observed)] == [REFUND]
    assert "".join(one.text for one in seen if isinstance(one, events.Delta)) == "All done."
    assert stream.result.status == "done"


def test_a_summary_is_added_beside_the_exact_record():
    shop, writer = Shop(), ScriptedModel(lambda _: "The vendor is ZX-4471.")
    page = tool(lambda number: "Some words. " * 300, name="page", effect="read")
    model = ScriptedModel(
        [REFUND, *(Call("page", {"number": n}) for n in range(12)), "ok"], window=4000
    )
    agent = Agent(model, [shop.tools, page], guards=Guards(summarize=writer))
    result = agent.run("Never write to Bob.")
    assert len(writer.prompts) == guards_in(result).count("compact") > 1
    assert sent(model).count("ZX-4471") == 1
    assert "Never write to Bob." in sent(model) and f"{REFUND} → Refunded 40" in sent(model)
    assert agent.replay(result.id) == result


@pytest.mark.sqlite
def test_a_late_turn_reads_no_more_than_an_early_one(monkeypatch):
    agent, last, reads = Agent(ScriptedModel(lambda _: "ok")), None, []
    read = type(store := agent.config.store).read
    monkeypatch.setattr(type(store), "read", lambda *args: reads.append(1) or read(*args))
    counts = []
    for turn in range(30):
        last = agent.run(f"Turn {turn}", after=last).id
        counts.append(len(reads) - sum(counts))
    assert counts[29] == counts[3]
    conversation._cache.clear()  # as in another process
    agent.run("Again", after=last)
    assert len(agent.config.model.prompts[-1]) == 62


def test_a_retry_of_a_failed_turn_does_nothing_once_a_message_has_followed_it():
    shop = Shop()
    agent = Agent(ScriptedModel([ModelError("down"), "All right.", REFUND]), shop.tools)
    agent.run("Do not refund it", after=agent.run("Refund it", id="r").id)
    assert (agent.run("Refund it", id="r").cause, shop.refunded) == ("model_error", [])


@pytest.mark.parametrize(("error", "images"), [(RefusedError("bad"), 0), (ModelError("down"), 1)])
def test_only_a_file_that_was_refused_is_left_out_of_later_turns(error, images):
    agent = Agent(model := ScriptedModel([error, "ok"]))
    agent.run("Well?", after=agent.run("Look", files=[("a.png", PNG)]).id)
    assert sum(len(message.images) for message in model.prompts[-1]) == images


def test_an_export_has_the_calls_of_specialists_and_those_in_doubt():
    def lose():
        raise TimeoutError

    shop = Shop(once=True)
    clerk = Agent(ScriptedModel([REFUND, "ok"]), shop.tools).as_tool("clerk", "")
    Agent(ScriptedModel([Call("clerk", {"task": "Pay"}), Call("lose", {})]), [clerk, lose]).run(
        "?", id="r"
    )
    for call in (REFUND, Call("lose", {})):
        agent = Agent(ScriptedModel([call]), [shop.tools, tool(lose, once=True)])
        assert agent.run("Again", history=Store().messages("r")).status == "waiting"


def test_the_same_id_with_another_history_is_refused():
    agent = Agent(ScriptedModel(["Kim."]))
    agent.run("Who am I?", id="r", history=[{"role": "user", "content": "I am Kim."}])
    with pytest.raises(SetupError, match="other files or history"):
        agent.run("Who am I?", id="r", history=[{"role": "user", "content": "I am Bob."}])
