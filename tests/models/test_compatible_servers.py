"""Servers that copy Chat Completions, each held to its own rules."""

import pytest

import bethink
from bethink import Agent, Call, Guards
from live import cases
from live.cases import ADA, BOB, FIRST, LAST, TASK, locker_of
from loopback import Response
from services import KEY, SERVICES, Anthropic, Chat, Fault, Reply, Responses
from services.compatible import DeepSeek, Groq, Mistral, OpenRouter
from services.fixtures import only
from services.openai import error_body
from shop import REFUND, Shop, guards_in

pytest_plugins = ["services.fixtures"]

PAGE = bethink.tool(lambda n: f"Page {n}. " + "More of the ledger. " * 150, name="page")
PAGES = [Call("page", {"n": n}) for n in range(12)]


@only(Mistral, DeepSeek, OpenRouter)
def test_reasoning_is_read_and_goes_back_in_the_servers_own_form(service, run):
    service.script = [FIRST, Reply(BOB), LAST]
    result = run(service.connect()).raise_for_status()
    assert [step.thought for step in result.steps] == [FIRST.thought, "", LAST.thought]
    assert (result.answer, service.refusals) == (LAST.text, [])
    assert service.requests[-1].said[1].reasoning == [FIRST.thought]
    assert result.usage.cached_tokens == sum(bill.cached for bill in service.bills) > 0


@only(Mistral, DeepSeek, OpenRouter)
@pytest.mark.parametrize("kind", [Chat, Anthropic])
def test_a_conversation_begun_elsewhere_goes_on(service, kind):
    with kind() as other:
        other.script = [Reply(ADA, BOB, thought="Private."), LAST]
        first = Agent(other.connect(), [locker_of]).run(TASK)
    service.script = [ADA, "Ada's."]
    assert Agent(service.connect(), [locker_of]).run("Whose?", after=first.id).answer == "Ada's."
    assert len(service.refusals) <= 1 and service.only_grew
    assert "Private." not in str(service.requests[-1].body)


@only(*SERVICES)
def test_reasoning_goes_to_no_other_server_of_the_same_kind(service):
    with type(service)() as other:
        other.script = [FIRST, LAST]
        first = Agent(other.connect(), [locker_of]).run(TASK)
    assert Agent(service.connect(), [locker_of]).run("Whose?", after=first.id).answer == "Done."
    assert other.requests[-1].said[1].reasoning and not service.requests[0].said[1].reasoning


@only(Chat)
def test_reasoning_goes_to_no_other_model_behind_one_address(service):
    service.script = [FIRST, LAST]
    first = Agent(service.connect(), [locker_of]).run(TASK)
    service._owed.clear()
    other = bethink.OpenAIModel("other", base_url=service.url, api_key=KEY)
    Agent(other, [locker_of]).run("Whose?", after=first.id).raise_for_status()
    assert not any(one.reasoning for one in service.requests[-1].said)


@only(Mistral)
def test_mistral_takes_images_and_notes_after_results(service, run):
    service.script = [Call("photograph", {}), ADA, BOB, "Red."]
    result = run(service.connect(), [cases.photograph, locker_of], max_steps=3)
    assert (result.status, result.answer, len(service.refusals)) == ("budget", "Red.", 1)
    assert service.requests[-1].images == [cases.RED_SQUARE] and service.only_grew


@only(Groq)
@pytest.mark.parametrize(
    ("generation", "told"),
    [
        ('{"name": "refund", "arguments": {"order": 17}}', "amount"),
        ('[{"name": "repay", "parameters": {}}]', "The tools are"),
        ('<function=refund{"order": 17}</function>', "amount"),
        ('<function=refund>{"order": 17, "amount": 4', "Refund the lamp"),
        ("I have refunded it.", "Refund the lamp"),
    ],
)
def test_a_call_that_groq_rejects_is_corrected_or_sampled_again(service, generation, told):
    service.script, shop = [service.rejects(generation), REFUND, "Done."], Shop()
    assert Agent(service.connect(), shop.tools).run("Refund the lamp").answer == "Done."
    assert shop.refunded == [(17, 40)]
    assert told in service.requests[1].said[-1].text


@only(Groq)
def test_a_reply_limit_is_lowered_to_fit_a_per_minute_limit(service):
    Agent(service.connect(options={"max_tokens": 16_000})).run(TASK).raise_for_status()
    assert (len(service.refusals), service.requests[0].body["max_tokens"]) == (1, 2000)


@only(Groq)
def test_a_prompt_that_is_over_a_per_minute_limit_is_compacted(service):
    service.tokens_per_minute, service.script = 5000, [*PAGES, "Done."]
    result = Agent(service.connect(), [PAGE]).run(TASK).raise_for_status()
    assert "compact" in guards_in(result) and "retry" not in guards_in(result)


@only(OpenRouter)
def test_the_upstream_cause_is_reported(service):
    service.script = [service.upstream("Invalid schema for function 'look'")]
    assert (
        Agent(service.connect()).run(TASK).reason.endswith(": Invalid schema for function 'look'")
    )


@only(Chat)
@pytest.mark.parametrize(
    ("words", "sent"),
    [
        ("Function tools with reasoning_effort are not supported", "'reasoning_effort': 'none'"),
        ("Function call is missing a thought_signature in functionCall parts.", "skip_thought"),
        ("thinking is enabled but reasoning_content is missing in assistant", "'(none)'"),
        ("'messages.2' : for 'role:assistant' property 'reasoning' is unsupported", ""),
    ],
)
def test_a_workaround_is_tried_once(service, words, sent):
    bodies, refusal = [], Response(400, error_body(words, None))
    service.script = [Reply(ADA, thought="" if sent else "Look."), refusal]

    def route(path, body, first=service.route):
        bodies.append(body)
        return first(path, body) if len(bodies) == 1 else refusal

    service.route = route
    result = Agent(service.connect(), [locker_of], protocol="native").run(TASK)
    assert (result.status, guards_in(result), len(bodies)) == ("failed", ["parameter"], 3)
    changed = sent or "Look."
    assert (changed in str(bodies[1]), changed in str(bodies[2])) == (not sent, bool(sent))


@only(Chat)
def test_done_with_no_finish_reason_ends_a_stream(service):
    service.sloppiness, service.script = "no finish", [Reply(ADA), LAST]
    stream = Agent(service.connect(), [locker_of]).stream(TASK)
    assert (cases.deltas(stream, "answer"), guards_in(stream.result)) == (LAST.text, [])
    assert cases.calls_in(stream.result) == [ADA]


@only(Chat, Responses, Anthropic)
def test_a_long_prompt_that_is_twice_answered_with_nothing_is_compacted(service, run):
    service.script = [*PAGES[:3], Fault("empty"), Fault("empty"), "Done."]
    result = run(service.connect(), [PAGE], guards=Guards(retries=1)).raise_for_status()
    assert guards_in(result) == ["retry", "compact"]


@only(Chat)
def test_a_short_prompt_that_is_answered_with_nothing_fails(service):
    service.script = [Fault("empty")]
    result = Agent(service.connect(), guards=Guards(retries=1)).run(TASK)
    assert (result.status, guards_in(result), "empty" in result.reason) == (
        "failed",
        ["retry"],
        True,
    )
