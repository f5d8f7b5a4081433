"""A shell command as the check of an answer."""

import asyncio
import os
import signal
import sys
from contextlib import suppress

from bethink.judges.callbacks import Check

_CANNOT_RUN = (126, 127)  # a shell's exit codes for a command that it cannot find or start


def command_check(command: str) -> Check:
    """It gets the answer on standard input. Exit 0 accepts, and what it prints is the feedback."""

    async def check(answer: str) -> bool | str:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_shell(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            output, _ = await process.communicate(answer.encode())
        except asyncio.CancelledError:
            _stop(process)
            await process.wait()
            raise
        feedback = output.decode(errors="replace").strip()
        if process.returncode in _CANNOT_RUN:  # the model cannot put that right
            raise OSError(feedback or f"cannot run {command}")
        return process.returncode == 0 or feedback

    return check


def _stop(process: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        if sys.platform == "win32":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
