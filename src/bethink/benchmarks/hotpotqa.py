"""HotpotQA (Yang et al., 2018): questions that take two Wikipedia pages to answer."""

import re
import string
from collections import Counter
from pathlib import Path

from bethink import SetupError
from bethink.benchmarks.files import as_corpus, unique
from bethink.benchmarks.job import Job, Setup
from bethink.evals import Case, Suite, read_records

INSTRUCTIONS = "The answer is a name, a short phrase, or yes or no."


def normalize(text: str) -> str:
    """Without case, punctuation or articles, as the official scorer has it."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", bare).split())


def exact_match(answer: str, expected: str) -> float:
    return float(bool(answer) and normalize(answer) == normalize(expected))


def f1(answer: str, expected: str) -> float:
    given, right = normalize(answer), normalize(expected)
    if given != right and {given, right} & {"yes", "no", "noanswer"}:
        return 0.0
    shared = (Counter(given.split()) & Counter(right.split())).total()
    return 2 * shared / (len(given.split()) + len(right.split())) if shared else 0.0


SCORES = {"exact_match": exact_match, "f1": f1}


def cases(path: Path) -> list[Case]:
    found = []
    for number, record in enumerate(read_records(path), 1):
        fields = [record.get("_id", record.get("id")), record.get("question"), record.get("answer")]
        for name, value in zip(("_id", "question", "answer"), fields, strict=True):
            if not isinstance(value, str | int | float) or not str(value).strip():
                raise SetupError(f"{path}: record {number} has no {name}")
        id, question, answer = map(str, fields)
        found.append(Case(question, answer, id=id))
    return unique(found, path, "_id")


def pooled_corpus(path: Path, cache: Path) -> Path:
    """The paragraphs that come with all of the file's questions, as one file of documents."""
    pages = {}
    try:
        for record in read_records(path):
            context = record["context"]
            if isinstance(context, dict):  # as the Hugging Face copy has it
                context = zip(context["title"], context["sentences"], strict=True)
            pages.update(context)
    except (KeyError, TypeError, ValueError):
        raise SetupError(f"{path} has no paragraphs with its questions: give --corpus") from None
    return as_corpus(pages, cache)


def setup(job: Job) -> Setup:
    suite, docs = Suite.scored(job.task, job.select(cases(job.data)), SCORES), job.corpus
    if not docs and "wikipedia" not in job.flags:
        docs = pooled_corpus(job.data, job.cache)
    return job.agent(docs=docs, instructions=INSTRUCTIONS), suite
