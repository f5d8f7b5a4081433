"""What an embedded model with tool calls of its own is shown, and is held to."""

from bethink import Agent, Call, Documents, Example, Move, tool
from bethink.core.messages import Message
from bethink.core.model import Completion
from embedded import Embedded
from shop import Shop


@tool(effect="read")
def search(query: str):
    """Find a page."""
    return "The Petrel was built at Tolland." if query == "Petrel" else []


@tool(effect="read")
def find_order(email: str):
    """Find an order."""


def test_a_retry_starts_with_a_read_and_is_then_free_to_answer():
    model = Embedded(
        [
            Call("search", {"query": "?"}),
            "I cannot.",
            Call("search", {"query": "Petrel"}),
            "Tolland",
        ]
    )
    result = Agent(model, [search, Shop().tools], strategy="auto").run("Where was it built?")
    assert result.answer == "Tolland"
    assert [one.answer for one in model.constraints] == [True, True, False, True]
    forced = {one.name for one in model.constraints[2].tools}
    assert "search" in forced
    assert not forced & {"refund", "read_more"}


def test_the_thought_that_the_examples_put_before_an_answer_is_kept_out_of_it():
    reply = "It was built at Tolland.\nAnswer: Tolland"
    result = Agent(Embedded([Call("search", {"query": "Petrel"}), reply]), [search]).run("Where?")
    assert (result.steps[-1].thought, result.answer) == ("It was built at Tolland.", "Tolland")


def test_without_such_examples_an_answer_stays_whole():
    reply = "Question: Why?\nAnswer: Because."
    assert Agent(Embedded([reply]), [Shop().tools]).run("Write a quiz.").answer == reply


def test_with_a_schema_the_examples_and_the_grammar_agree_on_thoughts():
    move = Move("I will search.", Call("search", {"query": "Petrel"}), "Built in 1901.")

    def run(thought, reply):
        seen = []
        model = Embedded(lambda messages: seen.extend(messages) or reply)
        examples = [Example("When?", (move,), "1901", thought)]
        assert (
            Agent(model, [search], examples=examples, output=int).run("And the Tern?").output == 7
        )
        return [one.text for one in seen if one.role == "assistant"], model.constraints[0].thought

    assert run("", "7") == (["", "1901"], False)
    assert run("So.", "Hm.\nAnswer: 7") == (["I will search.", "So.\nAnswer: 1901"], True)


def test_after_a_reply_that_was_cut_off_the_next_is_sampled_and_does_not_see_it():
    prompts = []

    class RunsOn(Embedded):
        async def complete(self, prompt):
            prompts.append(prompt)
            reply = Message("assistant", "and so on, " * 9, cut=True)
            return Completion((reply if len(prompts) == 1 else Message("assistant", "No."),))

    assert Agent(RunsOn([]), [Shop().tools]).run("Is it open?").answer == "No."
    assert [prompt.varied for prompt in prompts] == [False, True]
    assert [message.role for message in prompts[1].messages] == ["system", "user", "user"]
    assert "cut off" in prompts[1].messages[-1].text


def test_a_run_starts_with_the_read_that_its_recalled_examples_start_with():
    def may_answer(task):
        model = Embedded([Call("search", {"query": "Petrel"}), "Tolland"])
        Agent(model, [search, Shop().tools], memory="ships").run(task)
        return [one.answer for one in model.constraints], model.constraints[0].tools

    assert may_answer("Where was the Petrel built?")[0] == [True, True]
    answers, [forced] = may_answer("Where was the Petrel launched?")
    assert (answers, forced.name) == ([False, True], "search")


def test_it_plans_by_example_and_a_worker_is_given_only_its_item():
    plan = "1. Where was the Petrel built? [needs: none]\n2. Who founded {1}? [needs: 1]"
    model = Embedded([plan, "Tolland", "Ada Voss", "Ada Voss"])
    task = "Who founded the town where the Petrel was built?"
    assert Agent(model, [search], strategy="plan").run(task).answer == "Ada Voss"
    planning, _, second, _ = model.prompts
    assert [message.role for message in planning[-3:]] == ["user", "assistant", "user"]
    assert (planning[-1].text, second[-1].text) == (task, "Who founded Tolland?")


def test_a_retry_after_an_unsupported_answer_is_held_to_a_search_of_the_documents(tmp_path):
    (tmp_path / "petrel.md").write_text("The Petrel was built by Crane.")
    (tmp_path / "crane.md").write_text("Crane had a yard at Tolland.")
    first, second = (Call("search", {"query": name}) for name in ("Petrel", "Crane"))
    model = Embedded([first, "In Norway.", second, "Tolland"])
    agent = Agent(model, [Documents(tmp_path), find_order], strategy="auto")
    assert agent.run("Where was the Petrel built?").answer == "Tolland"
    assert [one.answer for one in model.constraints] == [True, True, False, True]
    assert [one.name for one in model.constraints[2].tools] == ["search"]
