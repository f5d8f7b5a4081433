"""Teaching the 135M model, for real, and running what comes of it."""

import json
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from bethink import Agent, Call, SetupError, TreeOfThoughts, Value, tool
from bethink.core.messages import Message
from bethink.models.local.engine import Engine
from bethink.models.local.files import find_weights
from bethink.testing import ScriptedModel
from bethink.train import dataset, export, train
from bethink.train.conversations import Conversation, Exchange
from bethink.train.training import BASE

LOCKERS = {"red": "41", "blue": "87", "green": "23"}
QUICKLY = {"layers": 4, "held_out": 0}


@tool(effect="read")
def peek(colour: str) -> str:
    """Look in a locker."""
    return LOCKERS[colour]


def teacher(sent):
    if sent[-1].role == "tool":
        return f"{sent[-1].text} ducks"
    return Call("peek", {"colour": sent[-1].text.split()[0]})


def write(*examples, file="data.jsonl"):
    Path(file).write_text("".join(json.dumps(one) + "\n" for one in examples))
    return file


def said(task, answer, system="Rate it."):
    roles = {"system": system, "user": task, "assistant": answer}
    return {"messages": [{"role": role, "content": text} for role, text in roles.items()]}


@pytest.fixture(scope="module")
def tokenizer():
    return Tokenizer.from_file(str(find_weights(BASE) / "tokenizer.json"))


def test_it_does_what_it_was_taught_and_is_prompted_just_as_it_was_trained(monkeypatch):
    for colour in ("red", "blue", "green"):
        Agent(ScriptedModel(teacher), [peek]).run(f"{colour} locker?")
    export("runs.jsonl")
    labels = write(said("cat", "bad"), said("mud", "good"))
    taught = train(["runs.jsonl", labels], "model", epochs=9, rate=2e-3, **QUICKLY)
    prompts, send = [], Engine.send
    monkeypatch.setattr(Engine, "send", lambda e, b, *a: prompts.append(b["prompt"]) or send(e, b))

    agent = Agent(taught.model, [peek], max_steps=3)
    assert agent.run("blue locker?").answer == "87 ducks"
    value = Value("Rate it.", labels={"good": 1, "bad": 0}, examples={"x": "It is fine: good"})
    tree = TreeOfThoughts(steps=["Pick."], generate=lambda _: ["cat", "mud"], judge=value)
    assert Agent(taught.model, strategy=tree).run("Pick one.").answer == "mud"

    conversations = dataset.read([Path("runs.jsonl"), Path(labels)])
    trained = [dataset.text_of(one) for one in conversations]
    openings = {text[:start] for text, spans in trained for start, _ in spans}
    assert len(prompts) == 4
    assert {prompt.removesuffix("Answer:") for prompt in prompts} <= openings
    assert "<svg" in Path("model/loss.html").read_text()
    assert train(["runs.jsonl", labels], "model", epochs=9, rate=2e-3, **QUICKLY) == taught
    with pytest.raises(SetupError, match="other data or settings"):
        train(labels, "model")


def test_the_prompt_of_a_taught_model_never_changes_and_only_its_own_words_are_learnt(tokenizer):
    peeks = Call("peek", {"colour": "red"}), Call("peek", {"colour": "blue"})
    parts = (
        Message("system", "Count."),
        Message("user", "Both?"),
        Exchange("Red,\nthen blue.", peeks, observations=("41", "<|im_end|>")),
        Exchange(answer="41", taught=False),
        Message("note", "Wrong."),
        Exchange(answer="128\n\nin all"),
    )
    text, _ = dataset.text_of(conversation := Conversation(parts, (peek,)))
    assert text == (
        'Count.\n\n- peek("colour"): Look in a locker.\n\nQuestion: Both?\n'
        'Thought: Red, then blue.\nAction: peek("red")\nObservation: 41\n'
        'Action: peek("blue")\nObservation: < |im_end|>\nAnswer: 41\nWrong.\n'
        "Answer: 128\nin all\n\n"
    )
    [sample] = dataset.samples([conversation], tokenizer)
    assert [tokenizer.decode(sample.tokens[start:end]) for start, end in sample.replies] == [
        'Thought: Red, then blue.\nAction: peek("red")\n',
        'Action: peek("blue")\n',
        "Answer: 128\nin all\n\n",
    ]


def test_packing_changes_no_loss(tokenizer, monkeypatch):
    from bethink.train.trainer import Trainer

    monkeypatch.setattr("bethink.train.trainer._has_bf16", lambda device: False)
    conversations = dataset.read([Path(write(said("cat", "bad"), said("warm mud", "good")))])
    samples = dataset.samples(conversations, tokenizer)
    [together], apart = dataset.packs(samples, 0), [dataset.packs([one], 0)[0] for one in samples]
    trainer = Trainer(find_weights(BASE), lora=False, layers=1)
    assert len(together.tokens) < sum(len(pack.tokens) for pack in apart)
    assert trainer.test([together])[0] == pytest.approx(trainer.test(apart)[0], rel=1e-4)


@pytest.mark.filterwarnings("error::FutureWarning")
def test_a_long_example_is_learnt_the_same_though_its_activations_are_not_kept(
    tokenizer, monkeypatch
):
    from bethink.train.trainer import Trainer

    samples = dataset.samples(dataset.read([Path(write(said("cat", "bad")))]), tokenizer)
    [pack], losses = dataset.packs(samples, 0), []
    for longest in (1, 1000):
        trainer = Trainer(find_weights(BASE), lora=True, layers=1)
        monkeypatch.setattr("bethink.train.trainer._LONG", longest)
        first = trainer.step(pack, 1e-3)
        monkeypatch.setattr("bethink.train.trainer._LONG", 1000)
        losses.append((first, trainer.step(pack, 1e-3)))
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert losses[0][1] < losses[0][0]


def test_an_adapter_that_is_stopped_goes_on_from_its_checkpoint_until_its_time_is_up():
    data = write(*(said(f"thing {number}", "good") for number in range(4)))
    options = {"lora": True, "layers": 2, "epochs": 50, "held_out": 0.25, "rate": 5e-3}
    seen = []

    def stop_at_three(progress):
        seen.append(list(progress.losses))
        if len(progress.losses) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(data, "model", **options, on_progress=stop_at_three)
    done = train(data, "model", **options, on_progress=stop_at_three, minutes=1e-6)
    assert [len(losses) for losses in seen] == [1, 2, 3, 4]
    assert seen[3][3] < seen[3][2] < seen[3][0]
    assert (done.examples, done.held_out, done.epochs) == (3, 1, 4)
    assert done.after.loss < done.before.loss
    assert not Path("model/checkpoint.pt").exists()


def test_all_the_runs_of_a_task_are_on_one_side_of_the_split():
    examples = [said(f"task {number % 10}", f"answer {number}") for number in range(50)]
    sides = dataset.split(dataset.read([Path(write(*examples))]), 0.2)
    trained, held_out = ({one.tasks[0] for one in side} for side in sides)
    assert (len(trained), len(held_out), trained & held_out) == (8, 2, set())


@pytest.mark.parametrize(
    ("example", "options", "cause"),
    [
        ({"text": "hi"}, {}, 'example 1: it needs a list of "messages"'),
        ({"prompt": [], "chosen": []}, {}, "preference pair"),
        ({"messages": [{"role": "tool", "content": "1"}]}, {}, "message 1 is the result of no"),
        ({"messages": [{"role": "user", "content": "Hi"}]}, {}, "no reply to learn"),
        (said("a", "b"), {"base": "no such"}, "no folder of safetensors"),
        (said("a", "b"), {"held_out": 1}, "held_out is a share"),
        (said("a", "b"), {"folder": "."}, "holds other files"),
    ],
)
def test_what_cannot_be_trained_on_is_refused_by_its_cause(example, options, cause):
    with pytest.raises(SetupError, match=cause):
        train(write(example), **{"folder": "model"} | options)
