"""Teach the 360M model to answer HotpotQA questions, and test it on dev questions 442 to 641.

    python recipes/teach_hotpotqa.py DATA FOLDER

The teacher is scripted, and uses the labels of 250 train questions that are not easy, and of the
first 441 dev questions. It searches only for words that the question or an observation has shown
it, and answers only once the answer has been shown too.
"""

import json
import re
from functools import partial

from bethink import Agent, Documents
from bethink.benchmarks import hotpotqa
from bethink.core.words import unqualified
from bethink.evals import Case, Suite, read_records
from common import Teacher, bethink, demonstrate, folders

FROM_TRAIN, FIRST_HALF, TESTED, SEARCHES = 250, 441, 200, 4
BASE = "HuggingFaceTB/SmolLM2-360M-Instruct"


def main():
    data, folder = folders()
    corpus, dev = data / "hotpotqa/corpus.jsonl.gz", data / "hotpotqa/dev_distractor.jsonl.gz"
    store, examples = folder / "runs.db", folder / "examples.jsonl"
    if not examples.exists():
        questions = read_records(dev)
        unseen = {record["question"] for record in questions[FIRST_HALF:]}
        train = read_records(data / "hotpotqa/train_distractor.jsonl.gz")
        records = [r for r in train if r["level"] != "easy"][:FROM_TRAIN] + questions[:FIRST_HALF]
        labels = {r["question"]: r for r in records if r["question"] not in unseen}
        teacher, tools = Teacher(partial(reply, labels)), [Documents(corpus)]
        agent = Agent(teacher, tools, instructions=hotpotqa.INSTRUCTIONS, store=store)
        cases = [Case(r["question"], r["answer"], id=r["_id"]) for r in labels.values()]
        demonstrate(agent, Suite.scored("hotpotqa", cases, hotpotqa.SCORES))
        bethink("export", examples, "teacher", "--store", store)
    settings = "--base", BASE, "--lora", "--epochs", 1, "--minutes", 35, "--held-out", 0.01
    bethink("train", examples, "--out", folder / "model", *settings)
    test = "--data", dev, "--corpus", corpus, "--skip", FIRST_HALF, "--limit", TESTED
    model = f"local:{folder / 'model'}"
    bethink("eval", "hotpotqa", *test, "--store", store, "--model", model, "--id", "taught")


def reply(labels, prompt):
    """Its last thought is the question again: a small model has lost it by then."""
    question = prompt.messages[1].text
    answer, facts = labels[question]["answer"], labels[question]["supporting_facts"]
    pages = [message.text for message in prompt.messages if message.role == "tool"]
    said = [message.text for message in prompt.messages if message.role == "assistant"]
    is_shown = answer in ("yes", "no") or hotpotqa.normalize(answer) in hotpotqa.normalize(
        " ".join(pages)
    )
    if is_shown and pages:
        return f"Thought: {question}\nAnswer: {answer}"
    titles = {unqualified(title) for title, _ in facts}
    text = "\n".join([question, *pages])
    found = (re.search(rf"(?<!\w){re.escape(title)}(?!\w)", text, re.I) for title in sorted(titles))
    queries = [one[0] for one in sorted(filter(None, found), key=re.Match.start)]
    for query in [*queries, question] if not pages else queries:
        action = f"Action: search({json.dumps(query, ensure_ascii=False)})"
        if action not in said and len(said) < SEARCHES:
            return action
    return "Answer: unknown"


if __name__ == "__main__":
    main()
