"""Every provider when its service refuses an option, streams, breaks off or is busy."""

import asyncio
import base64
from contextlib import closing

import pytest

import bethink
from bethink import Agent, Call, Guards, SetupError
from bethink.core.messages import Message, RawCall
from bethink.core.model import Prompt
from bethink.models import wire
from live import cases
from live.cases import ADA, BOB, LAST, TASK, deltas, locker_of
from loopback import Response
from services import Anthropic, Chat, Fault, Gemini, Ollama, Reply, Responses
from services.fixtures import only
from services.openai import error_body
from shop import REFUND, Shop, guards_in

pytest_plugins = ["services.fixtures"]

NOT_WITH_TOOLS = "Function tools with reasoning_effort are not supported for this model."
ONLY_THE_DEFAULT = "Unsupported value: 'temperature' does not support 0.2 with this model."
UNVERIFIED = "Your organization must be verified to generate reasoning summaries."
UNENCRYPTED = "Encrypted content is not supported with this model."


def notices(result, guard):
    guarded = (event for event in result.trace if isinstance(event, bethink.events.Guarded))
    return [event.text for event in guarded if event.guard == guard]


# Options


def test_an_option_is_sent(service):
    Agent(service.connect(options=service.option)).run(TASK).raise_for_status()
    assert service.holds_option(service.requests[0].body)


def test_a_refused_option_is_dropped_and_remembered(service, run):
    service.fussy, model = True, service.connect(options=service.option)
    assert guards_in(run(model).raise_for_status()) == ["parameter"]
    assert guards_in(run(model).raise_for_status()) == []
    assert [bool(service.holds_option(one.body)) for one in service.requests] == [1, 0, 0]


@pytest.mark.parametrize(
    ("service", "options", "words", "param", "code"),
    [
        (Chat, {"reasoning_effort": "low"}, NOT_WITH_TOOLS, "reasoning_effort", None),
        (Chat, {"temperature": 0.2}, ONLY_THE_DEFAULT, "temperature", "unsupported_value"),
        (Responses, Responses.thinking, UNVERIFIED, "reasoning.summary", "unsupported_value"),
        (Responses, {"include": ["reasoning.encrypted_content"]}, UNENCRYPTED, "include", None),
    ],
    indirect=["service"],
)
def test_other_ways_of_refusing_an_option(service, options, words, param, code):
    service.script = [Response(400, error_body(words, param, code)), "Done."]
    result = Agent(service.connect(options=options), [locker_of]).run(TASK).raise_for_status()
    assert guards_in(result) == ["parameter"]
    assert service.requests[1].tools and not options.keys() & service.requests[1].body.keys()


@only(Anthropic)
def test_a_model_with_shorter_replies_is_asked_for_less(service):
    words = "max_tokens: 9000 > 4096, which is the maximum allowed number of output tokens"
    service.script = [service.error("invalid", words), "Done."]
    Agent(service.connect(options={"max_tokens": 9000})).run(TASK).raise_for_status()
    assert [request.body["max_tokens"] for request in service.requests] == [9000, 4096]


@only(Ollama)
def test_ollamas_own_options_are_kept(service):
    options = {"temperature": 0.2, "num_predict": 50, "num_ctx": 8000}
    Agent(service.connect(options={"options": options})).run(TASK).raise_for_status()
    assert service.requests[0].body["options"] == options


@only(Gemini)
def test_geminis_options_may_be_the_sdks_own_objects(service):
    from google.genai import types

    safety = types.SafetySetting(category="HARM_CATEGORY_HARASSMENT", threshold="OFF")
    options = {"thinking_config": types.ThinkingConfig(thinking_budget=0), "top_k": 3}
    Agent(service.connect(options=options | {"safety_settings": [safety]})).run(TASK)
    body = service.requests[0].body
    assert body["generationConfig"] == {"thinkingConfig": {"thinkingBudget": 0}, "topK": 3}
    assert body["safetySettings"] == [{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "OFF"}]


@only(Gemini)
def test_parts_stored_in_the_sdks_spelling_go_back(service):
    signature = base64.urlsafe_b64encode(b"\xfb\xff\xfe").decode()
    part = {"function_call": {"name": "f", "args": {"a_b": None}}, "thought_signature": signature}
    reply = Message("assistant", "", (RawCall("c", "f", '{"a_b": null}'),))
    messages = Message("user", "?"), wire.with_parts(reply, "gemini", [part])
    service._check_reasoning = lambda request: None  # it was signed before this service began
    asyncio.run(service.connect().complete(Prompt((*messages, Message("tool", "1", call_id="c")))))
    sent = service.requests[0].said[1]
    assert sent.calls == [(None, "f", {"a_b": None})]
    assert sent.reasoning == [("call 0", b"\xfb\xff\xfe")]


# Streams


@only(Chat)
@pytest.mark.parametrize("sloppiness", ["no index", "one index", "no id"])
def test_calls_are_told_apart_in_a_sloppy_stream(service, sloppiness):
    service.sloppiness, service.script = sloppiness, [Reply(ADA, BOB), LAST]
    stream = Agent(service.connect(), [locker_of]).stream(TASK)
    assert (deltas(stream, "answer"), cases.calls_in(stream.result)) == (LAST.text, [ADA, BOB])


def test_thoughts_and_the_answer_arrive_in_pieces(service):
    last = Reply("Ada's things are kept in locker 4172, as the register says.", thought="I know.")
    service.script = [Reply("One moment, while I look in the register.", ADA, thought="Hm."), last]
    events = list(Agent(service.connect(options=service.thinking), [locker_of]).stream(TASK))
    assert all(thought in deltas(events, "thought") for thought in ("Hm.", "I know."))
    pieces = [one.text for one in events if getattr(one, "kind", "") == "answer"]
    assert last.text not in pieces and deltas(events, "answer") == last.text


@pytest.mark.parametrize("how", ["drops", "ends", "error"])
def test_a_broken_stream_is_withdrawn_and_asked_again(service, how):
    service.script, shop = [Reply("I will pay now.", REFUND, breaks=how), "Done."], Shop()
    stream = Agent(service.connect(), shop.tools).stream(TASK)
    assert deltas(stream, "answer") == stream.result.raise_for_status().answer == "Done."
    assert (shop.refunded, guards_in(stream.result)) == ([], ["retry"])


def test_a_cancelled_stream_resumes(service):
    hanging = Reply("The refund has been made, and", breaks="hangs")
    service.script, shop = [Reply(REFUND, thought="Pay."), hanging, "Done."], Shop()
    agent = Agent(service.connect(), shop.tools)
    with closing(iter(agent.stream(TASK, id="left"))) as events:
        next(event for event in events if getattr(event, "kind", "") == "answer")
    assert len(service.requests) == 2
    assert (agent.resume("left").answer, shop.refunded) == ("Done.", [(17, 40)])
    assert service.only_grew


# Faults


@only(Chat, Responses, Anthropic, Gemini)
def test_the_wait_that_a_429_asks_for_is_read(service, run):
    service.script = [Fault("busy", 0.1), Fault("busy", 900)]
    result = run(service.connect())
    assert [text.rpartition(" in ")[2] for text in notices(result, "retry")] == ["0.1 s"]
    assert (result.status, len(service.requests)) == ("failed", 2)
    assert "900 s" in result.reason


@only(Chat)
def test_retries_outlast_a_per_minute_limit_that_names_no_wait(service, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    service.script = [*[Fault("busy")] * 4, "Done."]
    assert Agent(service.connect()).run(TASK).answer == "Done."
    assert sum(waits) > 60 and max(waits) <= 60


def test_the_sdk_does_not_retry(service, run):
    service.script = [Fault("busy", 0.01), "Done."]
    result = run(service.connect(), guards=Guards(retries=0))
    assert (result.status, len(service.requests)) == ("failed", 1)


def test_a_spent_quota_is_not_tried_again(service, run):
    service.script = [Fault("quota"), "Done."]
    result = run(service.connect())
    assert (result.status, len(service.requests)) == ("failed", 1)
    assert any(word in result.reason for word in ("quota", "credit balance", "usage limit"))


@pytest.mark.parametrize("nothing", [Fault("empty"), Reply()], ids=["no reply", "no content"])
def test_an_empty_200_is_no_answer(service, run, nothing):
    service.script = [nothing, "Done."]
    assert run(service.connect()).raise_for_status().answer == "Done."


def test_a_full_window_is_compacted(service, run):
    page = bethink.tool(lambda n: f"Page {n}. " + "More of the ledger. " * 70, name="page")
    service.window = 3000
    service.script = [*(Reply(Call("page", {"n": n}), thought="On.") for n in range(10)), "Done."]
    result = run(service.connect(), [page]).raise_for_status()
    assert (len(result.steps), "compact" in guards_in(result)) == (11, True)
    assert sum(request.tokens > service.window for request in service.requests) <= 1


@only(Ollama)
def test_ollama_is_given_a_window_beyond_its_default(service):
    Agent(service.connect()).run("word " * 8000).raise_for_status()
    assert service.requests[0].tokens > 10_000


@only(Ollama)
def test_ollama_is_not_sent_what_it_would_cut(service):
    service.window = 3000
    assert Agent(service.connect()).run("word " * 8000).status == "failed"


@only(Ollama)
def test_a_model_that_ollama_lacks_is_named_with_the_cure(service):
    with pytest.raises(SetupError, match="ollama pull absent"):
        Agent(bethink.OllamaModel("absent", base_url=service.url)).run(TASK)
