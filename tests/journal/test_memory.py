import gc
import json
from pathlib import Path

import pytest

from bethink import Agent, Call, Decision, ModelError, SetupError, Store, ask_user, evals
from bethink.events import Recalled
from bethink.testing import ScriptedModel
from cli.test_cli import as_json, bethink
from searching import is_reflecting
from shop import FIND, Shop, sent

LESSON = "State weights in kilograms."


def weighing(messages):
    if is_reflecting(messages):
        return LESSON
    return "3 kg" if any(LESSON in message.text for message in messages) else "7 lb"


def weigher(model=None, **options):
    options = {"strategy": "reflexion", "memory": "m", "check": lambda a: "kg" in a} | options
    return Agent(model or ScriptedModel(weighing), **options)


def recalled(result):
    return [one.text for e in result.trace if isinstance(e, Recalled) for one in e.entries]


def test_a_lesson_helps_on_a_similar_task_and_knows_where_it_came_from():
    weigher().run("How heavy is the lamp parcel?", id="first")
    lesson, example = Store().memory("m").entries()
    assert (lesson.text, lesson.run, lesson.helped, example.text) == (LESSON, "first", 1, "3 kg")
    later = weigher().run("How heavy are the vase parcels?")
    assert (later.answer, len(later.steps)) == ("3 kg", 1)
    assert Store().memory("m").entries()[0].helped == 2
    assert recalled(weigher().run("Who wrote Emma?")) == []


@pytest.mark.parametrize("location", [":memory:", "new/folder/runs.db"])
def test_a_memory_may_be_the_first_thing_in_a_store(location):
    memory = Store(location).memory("m")
    gc.collect()
    assert memory.add("A lesson.") == memory.entries()[0].id


def test_memories_do_not_leak():
    weigher().run("How heavy is the lamp parcel?")
    assert recalled(weigher(memory="other").run("How heavy is the lamp parcel?")) == []
    assert Store().memories() == {"m": 2, "other": 2}
    theirs = Store().memory("m").entries()[0].id
    with pytest.raises(SetupError, match="has no entry"):
        Store().memory("other").delete(theirs)


def test_a_success_returns_as_an_example_where_its_tools_are_on_offer():
    def script(messages):
        return "a lamp" if "Order 17" in messages[-1].text else f"Thought: Look.\nAction: {FIND}"

    model = ScriptedModel(script)
    agent = Agent(model, Shop().tools, memory="m")
    agent.run("What did ada order?")
    agent.run("What did bo order?")
    shown = model.prompts[-1][0].text
    assert "Question: What did ada order?\nThought: Look.\nAction: find_order(" in shown
    assert recalled(Agent(ScriptedModel(["?"]), memory="m").run("What did cy order?")) == []


def test_an_invented_answer_is_no_example():
    Agent(ScriptedModel([FIND, "It is from Zed Zorro."]), Shop().tools, memory="m").run("Who?")
    assert Store().memories() == {}


def test_an_eval_keeps_and_credits_only_what_it_marks_right():
    memory, model = Store().memory("m"), ScriptedModel(lambda sent: "two weeks")
    memory.add("Look up the returns policy.")
    wrong = [evals.Case(f"How long for returns of {one}?", "30 days") for one in ("lamps", "vases")]
    evals.evaluate(Agent(model, memory="m"), wrong, concurrency=2)
    assert [(one.kind, one.helped, one.harmed) for one in memory.entries()] == [("lesson", 0, 2)]
    evals.evaluate(Agent(model, memory="m"), [evals.Case("Time for returns?", "two weeks")])
    assert [(one.kind, one.helped) for one in memory.entries()] == [("lesson", 1), ("example", 0)]
    assert not any(answer in str(model.prompts) for answer in ("30 days", "two weeks"))


def test_a_wrong_answer_in_an_eval_credits_no_lesson_and_teaches_no_specialist():
    evals.evaluate(weigher(), [evals.Case("How heavy is the parcel?", "5 kg")])
    assert [(one.text, one.helped) for one in Store().memory("m").entries()] == [(LESSON, 0)]
    clerk = Agent(ScriptedModel(["7 lb"]), memory="clerk").as_tool("clerk", "Weighs.")
    lead = Agent(ScriptedModel([Call("clerk", {"task": "Weigh it"}), "7 lb"]), [clerk])
    evals.evaluate(lead, [evals.Case("How heavy is it?", "5 kg")])
    assert Store().memories() == {"m": 1}


def test_a_run_resumed_in_a_copy_of_its_store_credits_the_lesson_that_it_recalled():
    memory = Store("first.db").memory("m")
    gone, *_ = map(memory.add, ["Unused.", "Weigh the parcel twice.", "Greet every customer."])
    memory.delete(gone)  # so the copy numbers the others differently
    asking = ScriptedModel([Call("ask_user", {"question": "Which?"})])
    Agent(asking, [ask_user], store="first.db", memory="m").run("Weigh the parcel", id="r")
    Store("first.db").copy_to("second.db")
    agent = Agent(ScriptedModel(lambda sent: "3 kg"), [ask_user], store="second.db", memory="m")
    assert agent.resume("r", Decision.answer("The small one")).status == "done"
    lessons = [one for one in Store("second.db").memory("m").entries() if one.kind == "lesson"]
    assert [one.helped for one in lessons] == [1, 0]


def test_an_answer_that_could_not_be_graded_is_not_kept():
    evals.evaluate(weigher(ScriptedModel(["3 kg"])), ["Weigh it"], graders=[lambda *_: 1 / 0])
    assert Store().memories() == {}


def test_any_strategy_learns_from_failing_but_not_from_an_outage():
    weigher(ScriptedModel([ModelError("down")])).run("How heavy is it?")
    assert Store().memories() == {}
    assert weigher(strategy="react").run("How heavy is it?").status == "failed"
    assert weigher(strategy="react").run("How heavy is that?").status == "done"


def test_a_harmful_lesson_retires_until_it_is_edited():
    memory = Store().memory("m")
    id = memory.add("Weigh parcels in pounds.")
    agent = weigher(ScriptedModel(lambda m: "" if is_reflecting(m) else "7 lb"))
    told = [bool(recalled(agent.run("Weigh the parcel", id=run))) for run in "aabcd"]
    assert (told, memory.entries()[0].harmed) == ([True] * 4 + [False], 3)
    memory.edit(id, "Weigh parcels in kilograms.")
    assert [entry.id for entry in memory.search("parcel")] == [id]


def test_a_success_outlasts_a_spell_of_hard_tasks():
    weigher(ScriptedModel(["3 kg"])).run("Weigh the parcel")
    agent = weigher(ScriptedModel(lambda m: "" if is_reflecting(m) else "7 lb"))
    told = [recalled(agent.run("Weigh the other parcel")) for _ in range(11)]
    assert told == [["3 kg"]] * 10 + [[]]


def test_a_person_can_add_back_what_has_retired():
    memory = Store().memory("m")
    Path("m.jsonl").write_text('{"text": "Use grade A.", "harmed": 9}')
    memory.load("m.jsonl")
    assert memory.add("Use grade") != memory.add("Use grade A")
    assert len(memory.search("grade")) == 2


def test_duplicates_merge_and_opposites_do_not():
    memory = Store().memory("m")
    first = memory.add("Use the scale, not a guess.", "Weigh parcels")
    assert memory.add("use a scale not the guess", "Bake bread") == first
    assert memory.add("Use a guess, not the scale.") != first
    assert [memory.search(task)[0].id for task in ("parcels", "bread")] == [first, first]


def test_an_example_is_replaced_only_by_a_shorter_way_to_its_answer():
    def example_after(*replies):
        Agent(ScriptedModel(replies), Shop().tools, memory="m").run("What did Ada order?")
        [example] = Store().memory("m").entries()
        return example.text, len(example.moves)

    detour = Call("find_order", {"email": "bo@example.org"})
    assert example_after(detour, f"Action: {FIND}", "a lamp") == ("a lamp", 2)
    assert example_after("Sorry, I cannot say.") == ("a lamp", 2)
    assert example_after(f"Action: {FIND}", "a lamp") == ("a lamp", 1)


def test_recall_is_by_relevance_within_the_allowance():
    memory = Store().memory("m")
    memory.add("Lamps are fragile. " * 100, "Ship the lamp to Oslo")
    memory.add("Oslo needs a form.", "Ship it to Oslo")
    for number in range(200):
        memory.add(f"Rule {number}.", f"Ship box {number}")
    agent = Agent(ScriptedModel(["Done"]), memory="m", memory_tokens=12, freeze_memory=True)
    assert memory.search("Ship a lamp to Oslo")[0].text.startswith("Lamps")
    assert recalled(agent.run("Ship a lamp to Oslo")) == ["Oslo needs a form."]
    assert [(len(memory.entries()), memory.entries()[1].helped)] == [(202, 0)]


def test_a_run_keeps_what_it_recalled():
    memory = Store().memory("m")
    memory.add(LESSON, "heavy")
    model = ScriptedModel([FIND, "3 kg"])
    weigher(model, tools=Shop().tools, max_steps=1, freeze_memory=True).run("How heavy?", id="r")
    memory.clear()
    agent = weigher(model := ScriptedModel(["3 kg"]), tools=Shop().tools, memory=None)
    assert agent.resume("r") == agent.replay("r")
    assert LESSON in sent(model)


def test_export_and_import_keep_everything():
    Agent(ScriptedModel([FIND, "a lamp"]), Shop().tools, memory="m").run("Qu'a commandé\u2028 ada?")
    weigher().run("How heavy is the lamp parcel?")
    Store().memory("m").export("m.jsonl")
    copy = Store("other.db").memory("n")
    assert (copy.load("m.jsonl"), copy.load("m.jsonl")) == (3, 3)
    assert copy.entries() == Store().memory("m").entries()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{", "is not JSON at line 2"),
        ('{"task": "x"}', "line 2: text: Field required"),
        ('{"text": " "}', "line 2: an entry needs text"),
        ('{"text": "x", "helped": -1}', "are counts"),
        ("5", "line 2"),
    ],
)
def test_a_bad_file_imports_nothing(line, message):
    Path("m.jsonl").write_text(f'{{"text": "Fine."}}\n{line}\n')
    with pytest.raises(SetupError, match=message):
        Store().memory("m").load("m.jsonl")
    assert Store().memories() == {}


@pytest.mark.parametrize(
    "text", ['" OR *', "NEAR(a b) -x ^", "\ud800", "", "'; DROP TABLE memories"]
)
def test_any_text_can_be_searched_for(text):
    Store().memory("m").add("A lesson.")
    assert Store().memory("m").search(text) == []


def test_the_commands(server):
    server.script = ["7 lb", "\x1b[2JUse kg.", "3 kg"]
    flags = ("--model", "openai:test", "--strategy", "reflexion", "--memory", "m")
    progress = bethink("ask", "Weigh it", "--check", "grep kg", *flags).stderr
    assert all(word in progress for word in ("Trial 1", "Lesson", "passed"))
    assert "\\x1b[2JUse kg." in bethink("memory", "list", "m").stdout
    as_json("memory", "edit", "m", "1", "Use grams.")
    assert [e["text"] for e in as_json("memory", "search", "m", "gram")["entries"]] == [
        "Use grams."
    ]
    as_json("memory", "export", "m", "m.jsonl")
    assert json.loads(Path("m.jsonl").read_text().splitlines()[0])["text"] == "Use grams."
    as_json("memory", "import", "n", "m.jsonl")
    as_json("memory", "delete", "m", "--all")
    assert as_json("memory", "list") == {"memories": {"n": 1}}
    assert "the store has n" in as_json("memory", "list", "m", code=2)["error"]


@pytest.mark.parametrize(
    ("lesson", "task"),
    [
        ("Проверь вес посылки.", "Взвесь посылку"),
        ("소포는 무게를 확인하라.", "소포를 보내라"),
        ("Ask IT first.", "Who runs IT?"),
    ],
)
def test_an_old_entry_is_found_in_any_language(lesson, task):
    memory = Store().memory("m")
    Path("m.jsonl").write_text("\n".join(f'{{"text": "Rule {n}."}}' for n in range(250)))
    memory.add(lesson)
    memory.load("m.jsonl")
    assert [entry.text for entry in memory.search(task)] == [lesson]


def test_a_short_lesson_is_recalled_for_a_long_task():
    Store().memory("m").add("Weigh parcels twice.")
    task = " ".join(f"word{n}" for n in range(200))
    assert len(Store().memory("m").search(f"{task} parcel")) == 1


def test_with_an_embedder_an_entry_is_found_by_meaning(monkeypatch):
    numpy = pytest.importorskip("numpy")

    class Embedder:
        def supports(self, text):
            return True

        def embed(self, texts):
            is_about_cars = [any(word in text for word in ("car", "vehicle")) for text in texts]
            return numpy.array([[one, not one] for one in is_about_cars], float)

    memory = Store().memory("m")
    wanted, _ = memory.add("Lock the car."), memory.add("Water the plants.")
    assert memory.search("Park my vehicle") == []
    monkeypatch.setattr("bethink.journal.relevance.default_embedder", Embedder)
    assert [entry.id for entry in memory.search("Park my vehicle")] == [wanted]


def test_an_example_of_the_same_kind_beats_one_that_quotes_the_same_value():
    def query(sql: str):
        return "3"

    for task, sql in [
        ("Count the orders of Voss", "SELECT count(*) FROM orders WHERE name = 'voss'"),
        ("Where does Ada Hale live?", "SELECT town FROM people WHERE name = 'ada hale'"),
    ]:
        Agent(ScriptedModel([Call("query", {"sql": sql}), "3"]), [query], memory="m").run(task)
    assert [one.task for one in Store().memory("m").search("The orders of Ada Hale")] == [
        "Count the orders of Voss"
    ]
