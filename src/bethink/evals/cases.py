"""Cases, and their validation."""

import base64
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

from bethink.core import chat_format, checks
from bethink.core.errors import SetupError
from bethink.core.messages import Call, Json, digest, encodable, storable
from bethink.evals import case_files
from bethink.evals.decisions import parse_rules
from bethink.evals.patterns import parse_calls
from bethink.runner.attachments import Attachment
from bethink.runtime.job import MAX_TASK

_MAX_ID = 100


@dataclass(frozen=True)
class Case:
    """A task, its setting, and what a good run of it looks like, which the agent never sees.

    Args:
        expected: What the answer must hold, or a list of answers that would do.
        id: By default a digest of the inputs, which stays when the cases are reordered.
        calls: Must be made, in this order. Each is a tool's name, or `refund(order=5)`.
        forbidden: Must not be made.
        rubric: What a model is to check in the run.
        group: Cases of one group get a figure of their own.
        data: Anything else, for your own graders. From a file, its other fields.
        world, history, files: As for `Agent.run`.
        deps: For `context.deps`. For each run, a function or class is called and plain data is
            copied. Any other object is shared.
        turns: The user's further messages, after the task.
        decisions: For approvals and questions: "approve", "deny" or a `Decision`; a dict of them
            by call, such as `{"refund(order=5)": "approve"}`; or a list, each used once.
        simulated_user: Who the user is and what they want, for a model that plays them.
        max_turns: The case fails if the simulated user has not finished by then.
        end_state: What the world, or the snapshot of `deps`, must contain at the end.
    """

    task: str
    expected: Json = None
    _: KW_ONLY
    id: str = ""
    calls: Sequence[str | Call] = ()
    any_order: bool = False
    forbidden: Sequence[str | Call] = ()
    rubric: str = ""
    group: str = ""
    data: Mapping[str, Json] = field(default_factory=dict)
    world: Mapping[str, Json] = field(default_factory=dict)
    history: Sequence[Mapping[str, Json]] = ()
    files: Sequence[Attachment] = ()
    deps: Any = None
    turns: Sequence[str] = ()
    decisions: Any = ()
    simulated_user: str = ""
    max_turns: int = 20
    end_state: Mapping[str, Json] = field(default_factory=dict)
    _problem: str = field(default="", repr=False)
    """Why it cannot be run. It is reported as an error, and the other cases go on."""


Given = str | os.PathLike[str] | Iterable[Case | Mapping[str, Json] | str]


def load_cases(given: Given) -> list[Case]:
    """Gives each case a unique id."""
    cases, seen = [], Counter[str]()
    for case in parse_cases(given):
        id = case.id or digest_of(case)[:8]
        seen[id] += 1
        cases.append(replace(case, id=id if seen[id] == 1 else f"{id}~{seen[id]}"))
    return cases


def parse_cases(given: Given) -> list[Case]:
    folder = Path()
    if isinstance(given, str | os.PathLike):
        folder = Path(given).expanduser().absolute().parent
        source, located = str(given), case_files.records(Path(given).expanduser())
    elif isinstance(given, Iterable) and not isinstance(given, Mapping):
        source, located = "the list", ((f"case {n}", one) for n, one in enumerate(given, 1))
    else:
        raise SetupError(f"cases are a file or a list of them, not {given!r:.80}")
    cases = []
    for location, record in located:
        try:
            cases.append(_validated(_case(record), folder))
        except (SetupError, ValueError) as error:
            problem = f"{location}{':' * isinstance(error, SetupError)} {error}"
            cases.append(Case("", id=location.replace(" ", "-"), _problem=problem))
    if all(case._problem for case in cases):
        raise SetupError(f"{source} holds no case" + (f": {cases[0]._problem}" if cases else ""))
    return cases


def setting_of(case: Case) -> list[Json]:
    """What its stored runs depend on, besides the task and `deps`. Empty for a plain task."""
    files = [
        [one[0], one[1].hex()] if isinstance(one, tuple) else Path(one).name for one in case.files
    ]
    history = [message.digest for message in chat_format.read(case.history)]
    rules = list(map(repr, case.decisions))
    parts = [dict(case.world), history, files, list(case.turns), rules, case.simulated_user]
    parts.append(sorted(case.end_state))  # only these parts of `deps` are kept
    return parts if any(parts) else []


def digest_of(case: Case) -> str:
    return digest(case.task, *setting_of(case))


def _case(record: Any) -> Case:
    """Raises ValueError, with a message to follow the record's location."""
    if isinstance(record, ValueError):
        raise record
    case = Case(**case_files.fields_of(record)) if isinstance(record, Mapping) else record
    case = Case(case) if isinstance(case, str) else case
    if not isinstance(case, Case):
        raise ValueError("is not an object")
    if not isinstance(case.task, str) or not case.task.strip():
        raise ValueError(f"has no text under {' or '.join(case_files.TASK_NAMES)}")
    return case


def _validated(case: Case, folder: Path) -> Case:
    """Its files are relative to `folder`."""
    checks.validate(list | tuple, turns=case.turns)
    for message in (case.task, *case.turns):
        if not isinstance(message, str) or not message.strip():
            raise ValueError(f"has a turn that is not text: {message!r:.80}")
        if len(message) > MAX_TASK:
            raise ValueError(f"has a task that is longer than {MAX_TASK:,} characters")
    if len(id := " ".join(str(case.id).split())) > _MAX_ID or not id.isprintable():
        raise ValueError(f"has an id that is not up to {_MAX_ID} printable characters")
    try:
        expected = storable(case.expected)
    except (TypeError, ValueError, RecursionError):
        raise ValueError("expects something that is not JSON") from None
    checks.validate(Mapping, world=case.world, end_state=case.end_state)
    checks.validate(checks.Few, max_turns=case.max_turns)
    checks.validate(str, simulated_user=case.simulated_user)
    chat_format.read(case.history)
    files = case.files if isinstance(case.files, list | tuple) else [case.files]
    return replace(
        case,
        task=encodable(case.task),
        expected=expected,
        id=id,
        calls=parse_calls(case.calls),
        forbidden=parse_calls(case.forbidden),
        group=encodable(str(case.group)),
        world=checks.json_object("world", case.world),
        files=tuple(_attachment(one, folder) for one in files),
        turns=tuple(map(encodable, case.turns)),
        decisions=parse_rules(case.decisions),
        simulated_user=encodable(case.simulated_user),
        end_state=checks.json_object("end_state", case.end_state),
    )


def _attachment(given: Any, folder: Path) -> Attachment:
    match given:
        case str() | os.PathLike():
            if not os.path.isfile(path := folder / Path(given).expanduser()):  # noqa: PTH113
                raise SetupError(f"there is no file {path}")
            return path
        case (str(name), bytes(content)):
            return name, content
        case {"name": str(name), "base64": str(data)}:
            try:
                return name, base64.b64decode(data, validate=True)
            except ValueError:
                raise SetupError(f"the file {name} is not in base64") from None
    raise SetupError(f"a file is a path, or a name with its content, and not {given!r:.80}")
