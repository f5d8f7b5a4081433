"""FEVER (Thorne et al., 2018): whether Wikipedia supports a claim, refutes it, or does not say."""

import re
from pathlib import Path
from typing import Literal, get_args

from bethink import Call, Example, Move, SetupError
from bethink.benchmarks.files import as_corpus, unique
from bethink.benchmarks.job import Job, Setup
from bethink.evals import Case, Suite, read_records

Label = Literal["SUPPORTS", "REFUTES", "NOT ENOUGH INFO"]

INSTRUCTIONS = "Say whether what you find SUPPORTS the claim, REFUTES it, or is NOT ENOUGH INFO."
_SHOWN = (  # a claim, the name to search for, its page, a thought, and the label
    ("Lena Voss is a painter.", "Lena Voss", "Lena Voss is a German painter.",
     "Her page calls her a painter, so the claim is true.", "SUPPORTS"),
    ("Salt Road is a 1990 film.", "Salt Road", "Salt Road is a 2004 film.",
     "Its page says 2004 and not 1990, so the claim is false.", "REFUTES"),
    ("Huw Parry has a son.", "Huw Parry", "Huw Parry is a Welsh bassist.",
     "His page does not mention children, so I cannot tell.", "NOT ENOUGH INFO"),
    ("Tarn Hall is a river.", "Tarn Hall", "Tarn Hall is a theatre with 640 seats.",
     "Its page says that it is a theatre and not a river, so the claim is false.", "REFUTES"),
    ("The Veld Group is a company.", "Veld Group", "The Veld Group is a firm.",
     "Its page calls it a firm, which is a company, so the claim is true.", "SUPPORTS"),
)  # fmt: skip
EXAMPLES = tuple(
    Example(
        f"Is it so? {claim}",
        (Move(f"I will look up {name} first.", Call("search", {"query": name}), page),),
        f'"{label}"',
        thought,
    )
    for claim, name, page, thought, label in _SHOWN
)
_TOKENS = {
    "-LRB-": "(",
    "-RRB-": ")",
    "-LSB-": "[",
    "-RSB-": "]",
    "-COLON-": ":",
    "``": '"',
    "''": '"',
}


def cases(path: Path) -> list[Case]:
    found = []
    for number, record in enumerate(read_records(path), 1):
        match record:
            case {"id": str() | int() as id, "claim": str(claim), "label": label} if (
                label in get_args(Label)
            ):
                found.append(Case(f"Is it so? {claim}", label, id=str(id)))
            case _:
                raise SetupError(
                    f"{path}: record {number} needs an id, a claim and one of the labels"
                )
    return unique(found, path, "id")


def accuracy(answer: str, expected: str) -> float:
    return float(re.findall("[A-Z]+", answer.upper()) == expected.split())


SCORES = {"accuracy": accuracy}


def corpus(path: Path, cache: Path) -> Path:
    pages = {}
    for number, record in enumerate(read_records(path), 1):
        title, text = record.get("title", record.get("id")), record.get("text")
        if not isinstance(title, str) or not isinstance(text, str):
            raise SetupError(f"{path}: record {number} needs an id or a title, and a text")
        pages[_detokenize(title.replace("_", " "))] = [_detokenize(text)]
    return as_corpus(pages, cache)


def _detokenize(text: str) -> str:
    text = re.sub(r"`` ?| ?''|-[A-Z]{3,5}-", lambda m: _TOKENS.get(m[0].strip(), m[0]), text)
    return re.sub(r"(?<=[(\[]) | (?=[,.;:)\]]|'s\b)", "", text)


def setup(job: Job) -> Setup:
    suite = Suite.scored(job.task, job.select(cases(job.data)), SCORES)
    if not job.corpus and "wikipedia" not in job.flags:
        raise SetupError("fever needs pages to search: give --corpus FILE or --wikipedia")
    docs = job.corpus and corpus(job.corpus, job.cache)
    return job.agent(docs=docs, instructions=INSTRUCTIONS, examples=EXAMPLES, output=Label), suite
