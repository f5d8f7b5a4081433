"""Agents come and go, and so do event loops and processes, without leaving sockets behind."""

import subprocess
import sys

import pytest

PRELUDE = """
import asyncio, gc, os, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
import psutil
from bethink import Agent, OpenAIModel

class KeepAlive(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    def log_message(self, *_): pass
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        body = b'{"choices": [{"message": {"content": "port %d"}}]}' % self.client_address[1]
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

server = ThreadingHTTPServer(("127.0.0.1", 0), KeepAlive)
threading.Thread(target=server.serve_forever, daemon=True).start()

def agent():
    return Agent(OpenAIModel("m", base_url=f"http://127.0.0.1:{server.server_port}"))

def open_sockets():
    found = psutil.Process().net_connections()
    return sum(one.raddr[1:] == (server.server_port,) for one in found)
"""

LOOPS = """
gc.disable()
assert len({one.run("?").answer for one in [agent() for _ in range(5)]}) == open_sockets() == 1

async def many():
    assert len({(await agent().arun("?")).answer for _ in range(5)}) == 1

for _ in range(3):
    asyncio.run(many())
    loop = asyncio.new_event_loop()
    loop.run_until_complete(many())
    loop.close()
    assert open_sockets() == 1

for _ in range(3):
    asyncio.new_event_loop().run_until_complete(many())
gc.collect()
assert open_sockets() == 1
"""

FORK = """
shared = agent()
before = shared.run("?").answer
if (child := os.fork()) == 0:
    is_own = shared.run("?").answer not in (before, None)
    del shared
    gc.collect()
    os._exit(0 if is_own else 1)
assert os.waitpid(child, 0)[1] == 0
assert shared.run("?").answer == before
"""


@pytest.mark.parametrize("program", [LOOPS, FORK], ids=["loops", "fork"])
def test_connections_belong_to_one_loop_of_one_process(program):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
