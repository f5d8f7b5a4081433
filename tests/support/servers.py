"""Real PostgreSQL and Temporal servers on loopback, each for the length of a `with`."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from itertools import count
from pathlib import Path

import psycopg

_PLACES = [
    os.environ.get("PATH", ""),
    Path(__file__).parents[2] / ".venv/servers/bin",
    *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
]


def program(name):
    found = shutil.which(name, path=os.pathsep.join(map(str, _PLACES)))
    assert found, f"{name} is not installed: make test-cluster installs it"
    return Path(found).resolve()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=60, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(pause)
    return outcome


class Postgres:
    def __enter__(self):
        self._programs, self._port, self._numbers = program("initdb").parent, free_port(), count()
        self._folder = Path(tempfile.mkdtemp(prefix="bethink-postgres-"))
        self._user = "nobody" if os.getuid() == 0 else None  # it will not run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--username=ada", "--auth=trust", "--encoding=UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    @property
    def pid(self):
        return int((self._folder / "data/postmaster.pid").read_text().split()[0])

    def start(self):
        settings = f"-p {self._port} -h 127.0.0.1 -k ''"
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "-o", settings)

    def stop(self):
        """As in a crash: it recovers from its log when it next starts."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_store(self):
        self._execute(f"CREATE DATABASE {(name := f'store{next(self._numbers)}')}")
        return self._url(name)

    def hang_up(self):
        """A process keeps its connections to every store that it has used."""
        self._execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname LIKE 'store%'"
        )

    def _execute(self, statement):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _url(self, database):
        return f"postgresql://ada:hunter2@127.0.0.1:{self._port}/{database}"

    def _run(self, name, *arguments):
        command = [self._programs / name, "-D", self._folder / "data", *arguments]
        done = subprocess.run(command, user=self._user, cwd=self._folder, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()


class Temporal:
    def __enter__(self):
        port, temporal = free_port(), program("temporal")
        self.address = f"127.0.0.1:{port}"
        flags = "--headless", "--ip=127.0.0.1", f"--port={port}", "--log-level=never"
        self.process = subprocess.Popen(
            [temporal, "server", "start-dev", *flags], stdout=subprocess.DEVNULL
        )
        ask = [temporal, "workflow", "list", "--address", self.address]
        until(lambda: subprocess.run(ask, capture_output=True).returncode == 0, pause=0.3)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
