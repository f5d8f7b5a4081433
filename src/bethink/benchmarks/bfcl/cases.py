"""Reading the cases: in the official layout, or with each answer key inside its record."""

import re
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal

import pydantic

from bethink import SetupError, evals
from bethink.evals import read_records

CATEGORIES = ("simple_python", "simple", "multiple", "parallel", "parallel_multiple", "irrelevance")

Accepted = dict[str, list[Any]]
"""By parameter, the values that are right. With "" among them it may be left out."""

_AFFIXES = re.compile(r"^BFCL_v\d+_|\.jsonl?(\.gz)?$")


@dataclass(frozen=True, kw_only=True)
class Case(evals.Case):
    """Its `group` is its category. `expected` has each call that is wanted, under its name."""

    functions: list[dict[str, Any]]


class _Message(pydantic.BaseModel):
    role: Literal["user"]
    content: str = pydantic.Field(pattern=r"\S")


class _Parameters(pydantic.BaseModel):
    properties: dict[str, dict[str, Any]]
    required: list[str] = []


class _Function(pydantic.BaseModel):
    name: str
    description: str = ""
    parameters: _Parameters


class _Record(pydantic.BaseModel):
    id: str = pydantic.Field(min_length=1)
    question: tuple[tuple[_Message]]
    function: list[_Function] = pydantic.Field(min_length=1)
    ground_truth: list[dict[str, Accepted]]


def read_cases(path: Path) -> list[Case]:
    """A folder's files are interleaved, so that any prefix of the list draws evenly on them."""
    files = _files_in(path) if path.is_dir() else [path]
    rounds = zip_longest(*map(_cases_in, files))
    found: dict[str, Case] = {}
    for case in (case for one_each in rounds for case in one_each if case):
        if found.setdefault(case.id, case) is not case:
            raise SetupError(f"{path} has two cases with the id {case.id!r}")
    return list(found.values())


def _files_in(folder: Path) -> list[Path]:
    named = [(_category_of(file), file) for file in sorted(folder.glob("*.json*"))]
    files = [file for category in CATEGORIES for name, file in named if name == category]
    if not files:
        raise SetupError(f"{folder} has no JSON file named for one of {', '.join(CATEGORIES)}")
    return files


def _category_of(file: Path) -> str:
    return _AFFIXES.sub("", file.name)


def _cases_in(file: Path) -> list[Case]:
    records, beside = read_records(file), file.parent / "possible_answer" / file.name
    answers = read_records(beside) if beside.is_file() else []
    keys = {str(answer.get("id")): answer.get("ground_truth") for answer in answers}
    cases = []
    for number, record in enumerate(records, 1):
        id = str(record.get("id"))
        category = id.rpartition("_")[0]
        category = category if category in CATEGORIES else _category_of(file)
        key = record.get("ground_truth", keys.get(id, [] if category == "irrelevance" else None))
        if key is None:
            raise SetupError(f"{file}: record {number} has no ground_truth, in it or in {beside}")
        cases.append(_case(record | {"ground_truth": key}, category, f"{file}: record {number}"))
    return cases


def _case(record: dict[str, Any], category: str, where: str) -> Case:
    try:
        checked = _Record.model_validate(record)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
        raise SetupError(f"{where} is not a BFCL case of one user message: {cause}") from None
    offered = {function.name for function in checked.function}
    if any(len(call) != 1 or call.keys() - offered for call in checked.ground_truth):
        raise SetupError(f"{where} expects a call that is not of one of its functions")
    [[message]] = checked.question
    expected, functions = checked.ground_truth, record["function"]
    return Case(message.content, expected, id=checked.id, group=category, functions=functions)
