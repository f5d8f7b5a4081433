"""Every provider against a server that refuses what the service does."""

from itertools import permutations

import anthropic
import genai_prices
import openai
import pytest
from pydantic import BaseModel

import bethink
from bethink import Agent, Call, Price, SetupError
from live import cases
from live.cases import ADA, BOB, FIRST, LAST, TASK, locker_of
from services import KEY, SERVICES, Anthropic, Chat, Fault, Gemini, Ollama, Reply, Responses
from services.fixtures import only
from shop import REFUND, Shop, guards_in

pytest_plugins = ["services.fixtures"]


class TestShared(cases.Cases):
    @pytest.fixture
    def model(self, service):
        return service.connect(options=service.thinking)

    @pytest.fixture
    def script(self, service):
        yield lambda *replies: setattr(service, "script", list(replies))
        assert service.only_grew


# The conversation


def test_reasoning_is_the_thought_and_goes_back_intact(service, run):
    service.script = [FIRST, Reply(ADA, BOB, thought="And both, to be sure."), LAST]
    result = run(service.connect(options=service.thinking), instructions="Be brief.")
    thoughts = [step.thought for step in result.raise_for_status().steps]
    assert thoughts == ["I must look.", "And both, to be sure.", "Now I know."]
    last = service.requests[-1]
    assert [bool(one.reasoning) for one in last.said if one.role == "assistant"] == [True, True]
    assert [one.text[:3] for one in last.results] == ["Ada", "Ada", "Bob"]
    assert last.system.startswith("Be brief.")
    assert service.only_grew


def test_reasoning_that_is_not_shown_goes_back_too(service, run):
    service.script = [FIRST, LAST]
    assert run(service.connect()).answer == LAST.text
    assert service.requests[-1].said[1].reasoning


def test_a_streamed_conversation_is_followed_up_by_another_agent(service):
    service.script = [FIRST, LAST, "Ada's."]
    list(Agent(service.connect(), [locker_of]).stream(TASK, id="first"))
    assert Agent(service.connect(), [locker_of]).run("Whose?", after="first").answer == "Ada's."
    assert service.only_grew


def test_a_follow_up_with_other_instructions_and_tools(service):
    service.script = [FIRST, LAST, "Ada's."]
    first = Agent(service.connect(), [locker_of]).run(TASK)
    other = Agent(service.connect(), [locker_of, cases.photograph], instructions="Be brief.")
    assert other.run("Whose?", after=first.id).raise_for_status().answer == "Ada's."
    if service.binds_reasoning and service.complaints:  # it may take one refusal to learn this
        assert "different conversation" in service.complaints.pop()


def test_the_wrap_up_of_a_stuck_run_extends_its_history(service):
    service.script = [FIRST]
    assert Agent(service.connect(), [locker_of]).run(TASK).status == "stuck"
    assert service.only_grew


def test_a_fork_with_another_observation(service):
    service.script = [FIRST, Reply(BOB, thought="Bob too."), LAST, "It is 1."]
    agent = Agent(service.connect(), [locker_of])
    assert agent.fork(agent.run(TASK).id, 1, observation="Locker 1.").answer == "It is 1."
    assert [one.text for one in service.requests[-1].results] == ["Locker 1."]


@pytest.mark.parametrize(("service", "kind"), list(permutations(SERVICES, 2)), indirect=["service"])
def test_a_history_moves_to_another_provider(service, kind):
    service.script = [FIRST, Reply("Both.", ADA, BOB, thought="Again."), Fault("quota")]
    failed = Agent(service.connect(), [locker_of]).run(TASK)
    assert (failed.status, len(failed.steps)) == ("failed", 2)
    with kind() as other:
        other.script = ["Forked.", Reply(BOB, thought="My turn."), "Resumed."]
        agent = Agent(other.connect(), [locker_of])
        answers = [agent.fork(failed.id, 2).answer, agent.resume(failed.id).answer]
    assert (other.complaints, answers) == ([], ["Forked.", "Resumed."])
    assert [one.text[:3] for one in other.requests[-1].results] == ["Ada", "Ada", "Bob", "Bob"]


# Tools


@only(Chat, Responses, Anthropic, Gemini)
def test_a_schema_arrives_whole(service):
    class Parcel(BaseModel):
        grams: int
        fragile: bool | None = None

    def post(parcel: Parcel, note: str | None = None, copies: int = 1):
        """Send a parcel."""

    tool = bethink.tool(post)
    Agent(service.connect(), [tool]).run("Post it").raise_for_status()
    assert service.requests[0].tools["post"]["properties"] == tool.parameters["properties"]


def test_a_tool_error_is_marked_where_it_can_be(service):
    service.script = [Reply(Call("locker_of", {"name": "Eve"}), Call("no such!", {}), ADA), LAST]
    Agent(service.connect(), [locker_of]).run(TASK).raise_for_status()
    results = service.requests[-1].results
    assert "Eve is on file as Ada" in results[0].text
    assert [one.error for one in results] == [service.marks_errors, service.marks_errors, False]


@pytest.mark.parametrize("cut", [[REFUND], ["It has been"], []], ids=["call", "text", "thought"])
def test_what_is_cut_off_never_runs_and_is_no_answer(service, run, cut):
    service.script, shop = [Reply(*cut, thought="Pay.", cut=True), "Done."], Shop()
    assert run(service.connect(), shop.tools).raise_for_status().answer == "Done."
    assert shop.refunded == []
    assert "cut off" in service.requests[-1].said[-1].text


def test_images_reach_a_model_that_sees(service):
    service.script = [Reply(Call("photograph", {}), ADA), "Red."]
    Agent(service.connect(), [cases.photograph, locker_of]).run(TASK).raise_for_status()
    assert service.requests[-1].images == [cases.RED_SQUARE]


def test_a_blind_model_gets_text_in_their_place(service, run):
    service.blind = True
    service.script = [Reply(Call("photograph", {}), thought="Look."), FIRST, "I cannot see."]
    result = run(service.connect(), [cases.photograph, locker_of])
    assert result.raise_for_status().answer == "I cannot see."
    assert sum(bool(request.images) for request in service.requests) <= 1
    assert "image" in service.requests[-1].text


def test_an_invalid_typed_answer_is_sent_back(service, run):
    service.script = [FIRST, '{"owner": "Ada"}', '{"owner": "Ada", "number": 4172}']
    result = run(service.connect(), output=cases.Locker).raise_for_status()
    assert result.output == cases.Locker(owner="Ada", number=4172)
    assert '"owner"' in service.requests[0].text
    assert "number" in service.requests[-1].said[-1].text
    assert service.only_grew


# Usage and cost


def test_usage_is_what_the_service_counted(service, run):
    service.script = [FIRST, BOB, LAST]
    usage, bills = run(service.connect()).usage, service.bills
    assert usage.input_tokens == sum(bill.input for bill in bills)
    assert usage.cached_tokens == sum(bill.cached for bill in bills)
    assert (usage.output_tokens, usage.model_calls) == (sum(bill.output for bill in bills), 3)


@only(Chat, Responses, Anthropic, Gemini)
def test_cached_tokens_cost_less(service):
    def cost(bill, **cache):
        usage = genai_prices.Usage(input_tokens=bill.input, output_tokens=bill.output, **cache)
        return float(genai_prices.calc_price(usage, service.model).total_price)

    service.script = [FIRST, BOB, LAST]
    usage, bills = Agent(service.connect(), [locker_of]).run(TASK).usage, service.bills
    due = sum(cost(b, cache_read_tokens=b.cached, cache_write_tokens=b.written) for b in bills)
    assert usage.cost == pytest.approx(due)
    assert usage.cost < sum(map(cost, bills))


@only(Ollama)
def test_ollama_costs_nothing(service):
    assert Agent(service.connect()).run(TASK).usage.cost == 0


def test_a_price_of_the_users_own_and_a_budget(service):
    usage = Agent(service.connect(price=Price(1e3, 2e3)), max_cost=100).run(TASK).usage
    assert usage.cost == pytest.approx(usage.input_tokens / 1e3 + usage.output_tokens / 5e2)


# Setting up


@only(Chat, Anthropic, Gemini, Ollama)
def test_a_name_and_the_environment_are_enough(service, monkeypatch):
    for name, value in service.environment.items():
        monkeypatch.setenv(name, value)
    assert Agent(f"{service.provider}:{service.model}").run(TASK).answer == "Done."
    assert service.requests[0].streamed == isinstance(service, Anthropic)


def test_the_users_own_client_is_used_and_does_not_retry(service, run):
    photograph = Reply(Call("photograph", {}), thought="Look.")
    service.script = [Fault("busy", 0.01), FIRST, photograph, LAST]
    model = service.connect(client=service.client({"X-Team": "lamps"}), options=service.thinking)
    result = run(model, [locker_of, cases.photograph])
    assert (result.answer, guards_in(result)) == (LAST.text, ["retry"])
    assert service.requests[-1].images == [cases.RED_SQUARE]
    assert {headers["X-Team"] for headers in service.headers} == {"lamps"}


@pytest.mark.parametrize(
    ("service", "kind"),
    [(Chat, openai.OpenAI), (Anthropic, anthropic.Anthropic)],
    indirect=["service"],
)
def test_a_blocking_client_is_refused(service, kind):
    with pytest.raises(SetupError, match=f"Async{kind.__name__}"):
        Agent(service.connect(client=kind(base_url=service.url, api_key=KEY))).run(TASK)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini"])
def test_a_missing_key_is_named(provider, nothing_leaves):
    with pytest.raises(SetupError, match=f"{provider.upper()}_API_KEY"):
        Agent(f"{provider}:test").run(TASK)


@only(Chat, Responses, Anthropic, Gemini)
def test_no_key_is_in_the_journal_even_if_the_service_quotes_it(service, tmp_path):
    wrong = KEY.replace("loopback", "mistaken")
    Agent(service.connect()).run(TASK).raise_for_status()
    failed = Agent(service.connect(api_key=wrong)).run(TASK)
    assert (failed.status, len(service.headers)) == ("failed", 2)
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("runs.db*") if file.is_file())
    assert b"is not valid" in stored
    assert KEY.encode() not in stored and wrong.encode() not in stored
