"""Running code under bubblewrap. Killing the first process of its namespace kills all the rest."""

import json
import os
import platform
import re
import shlex
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from bethink.core.text import shorten
from bethink.tools.sandbox import languages, syscalls
from bethink.tools.sandbox.limits import MB, Limits, Outcome
from bethink.tools.sandbox.mounts import WORKING_FOLDER, Job, mounts
from bethink.tools.sandbox.process import environment, spawn, watch

_ISOLATION = ["--unshare-all", "--unshare-user", "--die-with-parent", "--hostname", "sandbox"]
_CONFIGURATION = {
    "/etc/hosts": b"127.0.0.1 localhost sandbox\n::1 localhost\n",
    "/etc/gitconfig": b"[safe]\ndirectory = *\n",  # the sandbox's user may not own the folder
    "/etc/fonts/fonts.conf": b"<fontconfig><cachedir>/tmp/.fonts</cachedir></fontconfig>",
}

# The kernel exempts root from the limit on processes, even in a user namespace, and root owns the
# devices. So root's code runs as nobody, keeping only the right to use the files that it is shown.
_ROOT_CAPABILITIES = ("CAP_SETUID", "CAP_SETGID", "CAP_SETPCAP", "CAP_DAC_OVERRIDE")
_BECOME_NOBODY = [
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    *("--inh-caps=-all,+dac_override", "--ambient-caps=-all,+dac_override"),
    "--securebits=+no_setuid_fixup",  # or access() would deny what open() allows
]


def unavailable_reason() -> str | None:
    """Why the sandbox does not work here and how to fix that, or None if a test program ran."""
    if platform.system() != "Linux" or platform.machine() not in syscalls.ARCHITECTURES:
        return "the sandbox needs Linux on x86-64 or ARM64: use a virtual machine, or WSL 2"
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed: run `apt install bubblewrap`, or the same with dnf"
    try:
        probe = b"import os; os.fork() and os.wait()"
        outcome = run(Job(languages.python(), probe), Limits(60, 256 * MB), threading.Event())
    except OSError as error:
        outcome = Outcome(1, str(error))
    if outcome.exit_code == 0:
        return None
    return (
        f"bubblewrap does not work here ({shorten(outcome.output, 300) or 'it gave no reason'}). "
        "It must be version 0.8 or later, on Linux 5.14 or later with util-linux, and be allowed "
        "to make user namespaces: see `sysctl user.max_user_namespaces`, AppArmor's profile for "
        "bwrap on Ubuntu, or the seccomp profile of a container"
    )


def run(job: Job, limits: Limits, cancelled: threading.Event) -> Outcome:
    language = job.language
    source, as_root = f"/tmp/{language.file_name}", _is_root()
    with ExitStack() as stack:
        contents = {**_CONFIGURATION, source: job.code}
        files = {path: stack.enter_context(_temporary_fd(data)) for path, data in contents.items()}
        rules = stack.enter_context(_temporary_fd(syscalls.compiled_filter(platform.machine())))
        report, reporter = stack.enter_context(_pipe())
        gate, opener = stack.enter_context(_pipe())
        command = [shutil.which("bwrap") or "bwrap", *_ISOLATION, *_privileges(as_root, gate)]
        command += ["--seccomp", str(rules), "--info-fd", str(reporter.fileno())]
        command += mounts(job, files, limits.disk)
        command += ["--chdir", WORKING_FOLDER, "--", *(_BECOME_NOBODY if as_root else ())]
        command += _with_rlimits(language.commands(source), limits)
        variables = environment(language, WORKING_FOLDER, "/tmp")
        passed = [*files.values(), rules, reporter.fileno(), *([gate.fileno()] if as_root else [])]
        process = stack.enter_context(spawn(command, env=variables, pass_fds=passed))
        reporter.close()
        if not (reported := report.read()):  # it failed at once, and its output says why
            return watch(process, limits, cancelled)
        init = Path("/proc", str(json.loads(reported)["child-pid"]))
        if as_root:
            _map_every_user(init)
            opener.close()
        outcome = watch(process, limits, cancelled, lambda: _memory_used(init))
    _wait_until_gone(init)
    return outcome


def _is_root() -> bool:
    """The host's root. A rootless container's root is an ordinary user to the kernel."""
    if sys.platform != "linux" or os.getuid() != 0:
        return False
    return Path("/proc/self/uid_map").read_text().split()[:2] == ["0", "0"]


def _privileges(as_root: bool, gate: IO[bytes]) -> Iterator[str]:
    yield from ("--cap-drop", "ALL")
    if as_root:
        yield from ("--userns-block-fd", str(gate.fileno()))
        for capability in _ROOT_CAPABILITIES:
            yield from ("--cap-add", capability)


def _map_every_user(init: Path) -> None:
    """By default bubblewrap maps only the caller, so there would be no `nobody` to switch to."""
    for name in ("uid_map", "gid_map"):
        ranges = map(str.split, Path("/proc/self", name).read_text().splitlines())
        (init / name).write_text("".join(f"{low} {low} {count}\n" for low, _, count in ranges))


def _with_rlimits(commands: list[list[str]], limits: Limits) -> list[str]:
    """Set inside the sandbox, so that the process count is its own and not the user's."""
    return [
        *("prlimit", f"--nproc={limits.processes}", f"--fsize={limits.disk}", "--core=0"),
        f"--data={limits.memory}",  # not --as, which counts what is merely reserved
        *("sh", "-c", " && ".join(map(shlex.join, commands))),
    ]


def _memory_used(init: Path) -> int:
    """The total for all the sandbox's processes. The kernel limits only each process."""
    inside, used = init / "root/proc", dict[str, int]()
    with suppress(OSError):  # it is starting, or has ended
        if inside.stat().st_dev == init.stat().st_dev:  # still the host's /proc
            return 0
        for pid in filter(str.isdigit, (entry.name for entry in inside.iterdir())):
            # Each thread reports on the whole process, unless that thread has ended.
            with suppress(OSError):
                for thread in (inside / pid / "task").iterdir():
                    status = (thread / "status").read_bytes()
                    if sizes := re.findall(rb"^(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", status, re.M):
                        used[pid] = 1024 * sum(map(int, sizes))
                        break
    return sum(used.values())


def _wait_until_gone(init: Path) -> None:
    """It becomes a zombie only once every other process in its namespace has ended."""
    deadline = time.monotonic() + 5
    with suppress(OSError):
        while b"State:\tZ" not in (init / "status").read_bytes() and time.monotonic() < deadline:
            time.sleep(0.002)


@contextmanager
def _temporary_fd(content: bytes) -> Iterator[int]:
    with tempfile.TemporaryFile() as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()


@contextmanager
def _pipe() -> Iterator[tuple[IO[bytes], IO[bytes]]]:
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as reader, os.fdopen(writing, "wb") as writer:
        yield reader, writer
