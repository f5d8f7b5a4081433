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
EXAMPLES = tuple(
    Example(
        f"Is it so? {claim}",
        (Move(f"I will look up {name} first.", Call("search", {"query": name}), page),),
        f'"{label}"',
    )
    for claim, name, page, label in (
        ("Lena Voss is a painter.", "Lena Voss", "Lena Voss is a German painter.", "SUPPORTS"),
        ("Salt Road is a 1990 film.", "Salt Road", "Salt Road is a 2004 film.", "REFUTES"),
        ("Huw Parry has a son.", "Huw Parry", "Huw Parry is a Welsh bassist.", "NOT ENOUGH INFO"),
        ("Tarn Hall has no seats.", "Tarn Hall", "Tarn Hall has 640 seats.", "REFUTES"),
        ("The Veld Group is a company.", "Veld Group", "The Veld Group is a firm.", "SUPPORTS"),
    )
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
