"""Twelve questions that mix search, the calculator and the date.

    python benchmarks/mixed.py [MODEL]

The pages and the questions were written for this project.
"""

import json
import re
import sys
import tempfile
from datetime import date
from pathlib import Path

from bethink import Agent, Documents, calculate, today
from bethink.evals import evaluate

PAGES = {
    "Wolfgang Amadeus Mozart": "Mozart was a composer from Salzburg. He was born "
    "in 1756 and died in 1791.",
    "Ludwig van Beethoven": "Beethoven was a composer from Bonn. He was born "
    "in 1770 and died in 1827.",
    "Mary Shelley": "Mary Shelley was an English novelist. She was born in 1797 and died in 1851.",
    "Frankenstein": "Frankenstein is a novel by Mary Shelley, first published in 1818.",
    "Eiffel Tower": "The Eiffel Tower is an iron tower in Paris. It opened "
    "in 1889 and is 330 metres tall.",
    "The Shard": "The Shard is a glass tower in London. It was finished "
    "in 2012 and is 310 metres tall.",
    "Mount Everest": "Mount Everest is 8849 metres high. It was first climbed in 1953.",
    "Ben Nevis": "Ben Nevis is a mountain in Scotland. It is 1345 metres high.",
    "Danube": "The Danube is a river that flows into the Black Sea. It is 2850 km long.",
    "Thames": "The Thames is a river that flows through London. It is 346 km long.",
    "Apollo 11": "Apollo 11 was the flight that first landed people on the Moon, in 1969.",
    "Suez Canal": "The Suez Canal opened in 1869. It is 193 km long.",
    "Panama Canal": "The Panama Canal opened in 1914. It is 82 km long.",
    "Piano": "A piano has 88 keys, of which 52 are white.",
}
YEAR = date.today().year
QUESTIONS = {
    "Had Mozart lived as long as Beethoven, in what year would he have died?": 1813,
    "How many years ago did the Eiffel Tower open?": YEAR - 1889,
    "How many metres higher is Mount Everest than Ben Nevis?": 7504,
    "What is the combined length in km of the Danube and the Thames?": 3196,
    "How many years after its author's birth was Frankenstein published?": 21,
    "How many years have passed since Apollo 11?": YEAR - 1969,
    "How many keys do 14 pianos have?": 1232,
    "How many years after the Suez Canal did the Panama Canal open?": 45,
    "In what year will The Shard be 75 years old?": 2087,
    "How old would Beethoven turn this year?": YEAR - 1770,
    "How many hours does it take to row the whole Danube at 6 km an hour?": 475,
    "How many years from now is the 100th anniversary of the first climb of Everest?": 2053 - YEAR,
}


def is_right(result, case):
    numbers = re.findall(r"-?\d+(?:\.\d+)?", (result.answer or "").replace(",", ""))
    print(case.task, *(f"\n    {step.reply!r}" for step in result.steps), flush=True)
    return numbers[-1:] == [str(case.data["number"])]


def main(model):
    cases = [{"task": question, "number": number} for question, number in QUESTIONS.items()]
    with tempfile.TemporaryDirectory() as folder:
        pages = Path(folder, "pages.jsonl")
        pages.write_text("\n".join(json.dumps({"title": t, "text": p}) for t, p in PAGES.items()))
        agent = Agent(model, [Documents(pages), calculate, today], store=Path(folder, "runs.db"))
        report = evaluate(agent, cases, graders=[is_right])
    print(f"right: {report.scores['is_right'].percent()}; {report.seconds.value:.1f} s a question")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "local")
