"""Running code with no sandbox, for a user who has asked for that."""

import os
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from bethink.tools.sandbox.languages import Language
from bethink.tools.sandbox.limits import Limits, Outcome
from bethink.tools.sandbox.process import environment, spawn, watch


def run(
    language: Language, code: bytes, folder: Path | None, limits: Limits, cancelled: threading.Event
) -> Outcome:
    deadline, output = time.monotonic() + limits.seconds, ""
    with tempfile.TemporaryDirectory(prefix="bethink-", ignore_cleanup_errors=True) as scratch:
        source, working = Path(scratch, language.file_name), str(folder or scratch)
        source.write_bytes(code)
        variables = environment(str(language.program.parent), working, scratch)
        # Windows needs SYSTEMROOT to start anything, and a linker may be anywhere on PATH.
        variables |= {k: os.environ[k] for k in ("PATH", "SYSTEMROOT") if k in os.environ}
        for command in language.commands(str(source)):
            left = replace(limits, seconds=deadline - time.monotonic())
            with spawn(command, cwd=working, env=variables) as process:
                outcome = watch(process, left, cancelled)
            output += outcome.output
            if outcome.exit_code != 0:
                break
    return replace(outcome, output=output)
