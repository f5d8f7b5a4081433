"""Shared by the recipes. Each keeps its work in one folder, and resumes from what is there."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bethink.core.messages import Message
from bethink.core.model import Completion, ModelInfo, Prompt
from bethink.evals import evaluate


def folders() -> tuple[Path, Path]:
    if len(sys.argv) != 3:
        sys.exit(f"usage: python {sys.argv[0]} DATA FOLDER")
    data, folder = map(Path, sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    return data, folder


@dataclass(frozen=True)
class Teacher:
    """A function that stands in for a model. It sees exactly the prompt that the student will."""

    reply: Callable[[Prompt], str]
    name: str = "scripted teacher"

    async def prepare(self) -> ModelInfo:
        return ModelInfo(native=False, grammar=True, taught_on=ModelInfo(grammar=True).room)

    async def complete(self, prompt: Prompt) -> Completion:
        return Completion((Message("assistant", self.reply(prompt)),))


def demonstrate(agent, suite) -> None:
    """Runs the teacher over the cases, as the eval "teacher"."""
    done = evaluate(agent, suite, id="teacher")
    print(f"The teacher passed {sum(row.passed for row in done.items)} of {len(done.items)}.")


def bethink(*arguments: object) -> None:
    print("$ bethink", *arguments, flush=True)
    if code := subprocess.run([sys.executable, "-m", "bethink", *map(str, arguments)]).returncode:
        sys.exit(code)
