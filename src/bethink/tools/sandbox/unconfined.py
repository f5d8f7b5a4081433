"""Running code with no sandbox, for a user who has asked for that."""

import os
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path

from bethink.tools.sandbox.limits import Limits, Outcome
from bethink.tools.sandbox.mounts import Job
from bethink.tools.sandbox.process import environment, spawn, watch


def run(job: Job, limits: Limits, cancelled: threading.Event) -> Outcome:
    language = job.language
    deadline, output = time.monotonic() + limits.seconds, ""
    with tempfile.TemporaryDirectory(prefix="bethink-", ignore_cleanup_errors=True) as scratch:
        source, working = Path(scratch, language.file_name), str(job.folder or scratch)
        source.write_bytes(job.code)
        # A linker may be anywhere on PATH, and Windows needs SYSTEMROOT to start anything.
        variables = environment(language, working, scratch, os.environ.get("PATH", os.defpath))
        variables |= {name: os.environ[name] for name in ["SYSTEMROOT"] if name in os.environ}
        for command in language.commands(str(source)):
            left = replace(limits, seconds=deadline - time.monotonic())
            with spawn(command, cwd=working, env=variables) as process:
                outcome = watch(process, left, cancelled)
            output += outcome.output
            if outcome.exit_code != 0:
                break
    return replace(outcome, output=output)
