"""Worker processes, and the agent that they run: it pays as its task says, into a ledger."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import bethink
from loopback import call

HERE = Path(__file__)
IMPORT_PATH = os.pathsep.join([str(HERE.parents[1]), str(HERE.parents[1] / "support"), *sys.path])


def _pay(bill: str):
    """Pay a bill."""
    while Path(f"hold-{bill}").exists():
        Path(f"began-{bill}").touch()
        time.sleep(0.02)
    with Path("ledger").open("a") as ledger:
        ledger.write(f"{bill}\n")
    return f"Paid {bill}."


def _was_paid(bill: str):
    return f"Paid {bill}." if bill in paid() else None


def paid():
    return Counter(Path("ledger").read_text().split() if Path("ledger").exists() else ())


def reply(request):
    """A task is such as "pay:a pay_big:b", and gets a step for each and then an answer."""
    task = next(message["content"] for message in request["messages"] if message["role"] == "user")
    steps = task.split()[sum(message["role"] == "tool" for message in request["messages"]) :]
    if not steps:
        return request["messages"][-1]["content"]
    name, bill = steps[0].split(":")
    return call(name, {"bill": bill})


TOOLS = [
    bethink.tool(_pay, name="pay"),
    bethink.tool(_pay, name="pay_big", approval=True),
    bethink.tool(_pay, name="pay_checked", reconcile=_was_paid),
]
agent = bethink.Agent("openai:test", TOOLS, protocol="native")


class Workers(list):
    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self:
            worker.kill()
            worker.wait()

    def start(self, *flags, agent=HERE, **variables):
        with Path(f"worker-{len(self)}.log").open("w") as log:
            command = [sys.executable, "-m", "bethink", "worker", f"{agent}:agent", *flags]
            settings = os.environ | {"PYTHONPATH": IMPORT_PATH} | variables
            self.append(subprocess.Popen(command, stderr=log, env=settings))
        return self[-1]


def freeze(worker):
    worker.send_signal(signal.SIGSTOP)


def thaw(worker):
    worker.send_signal(signal.SIGCONT)
