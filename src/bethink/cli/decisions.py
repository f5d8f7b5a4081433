"""A person's decision, from flags or from the keyboard."""

import json
import sys

from bethink import SetupError
from bethink.cli.terminal import console, echo
from bethink.core.events import Decision, Question
from bethink.core.messages import Json

CHOICES = {
    "approval": ("approve", "edit", "deny"),
    "plan": ("approve", "edit", "deny"),
    "escalation": ("approve", "deny"),
    "question": ("answer", "deny"),
    "in_doubt": ("happened", "not happened"),
}


def from_flags(note: str, edit: str | None, answer: str | None, **flags: bool) -> Decision | None:
    flags["answer"] = answer is not None
    flags["approve"] |= edit is not None
    chosen = [kind for kind, given in flags.items() if given]
    if len(chosen) > 1 or (note and not chosen):
        raise SetupError(
            "give one of --approve, --edit, --deny, --answer, --happened and --not-happened"
        )
    args = None if edit is None else _arguments(edit)
    return Decision(chosen[0], answer or note, args) if chosen else None  # type: ignore[arg-type]


def from_keyboard(question: Question) -> Decision | None:
    """None if there is no terminal, or the user chooses "later"."""
    if not is_interactive():
        return None
    echo(question.text, "bold magenta", label="Question")
    if question.kind == "question":
        try:
            return Decision.answer(text) if (text := read_line("Answer: ")) else None
        except EOFError:
            return None
    choices = (*CHOICES[question.kind], "later")
    menu = ", ".join(f"({choice[0]}){choice[1:]}" for choice in choices)
    try:
        while True:
            typed = read_line(f"{menu}? ").lower()
            match next((choice for choice in choices if typed and choice.startswith(typed)), None):
                case "approve":
                    return Decision.approve()
                case "edit" if question.kind == "plan":
                    echo("Write what is left to do as a numbered list. An empty line ends it.")
                    return Decision.edit({"plan": "\n".join(iter(lambda: read_line("> "), ""))})
                case "edit":
                    return Decision.edit(_arguments(read_line("Arguments to change, as JSON: ")))
                case "deny":
                    return Decision.deny(read_line("Reason (optional): "))
                case "happened":
                    return Decision.happened(read_line("Its result, if known: "))
                case "not happened":
                    return Decision.not_happened()
                case "later":
                    return None
    except EOFError:
        return None


def is_interactive() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def read_line(prompt: str) -> str:
    console(stderr=True).print(prompt, end="", markup=False, style="bold")
    return input().strip()


def _arguments(text: str) -> dict[str, Json]:
    try:
        if isinstance(arguments := json.loads(text), dict):
            return arguments
    except (ValueError, RecursionError):
        pass
    raise SetupError(f'an edit is a JSON object, such as {{"amount": 20}}, and not {text!r:.80}')
