"""Real server processes: one made with the SDK, and one that breaks the rules."""

import asyncio
import base64
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from bethink import Call, Context, SetupError
from direct_call import execute

SDK = [sys.executable, str(Path(__file__).with_name("sdk_server.py"))]
ROUGH = [sys.executable, "-S", str(Path(__file__).with_name("rough_server.py"))]
KEY = {"Authorization": "Bearer key"}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n...").decode()


def noted(file):
    return Path(file).read_text().split() if Path(file).exists() else []


def pids():
    return [int(pid) for pid in noted("pids")]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


class Tools(dict):
    async def call(self, name, /, **args):
        return await execute(self[name], Call(name, args), Context(), 60)

    async def echo(self, name, /, **args):
        return json.loads((await self.call(name, **args)).text)


@asynccontextmanager
async def opened(server, conversation="conversation"):
    async with server.open_tools(conversation) as tools:
        yield Tools({tool.name: tool for tool in tools})


async def failure_of(server):
    with pytest.raises(SetupError) as caught:
        async with server.open_tools("conversation"):
            pass
    return str(caught.value)


class WebServer:
    port = 0

    def start(self):
        self.process = subprocess.Popen([*SDK, str(self.port)], stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())
        self.url = f"http://127.0.0.1:{self.port}/mcp"

    def stop(self):
        self.process.kill()
        self.process.communicate()
