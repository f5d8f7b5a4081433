"""An app on a loopback port, and an agent that does what a message tells it to."""

import asyncio
import socket
import threading
import time

import httpx
import openai
import uvicorn

import bethink
from bethink import Call
from bethink.core.errors import ModelError
from bethink.serve import App
from bethink.testing import ScriptedModel

TOKEN = "test-token"


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


class Desk:
    """A message that ends "TOOL ARGUMENT" has that tool called, and its result is the answer.

    Any other is answered with all that the user has said. `slow` waits for `gate`.
    """

    def __init__(self):
        self.effects, self.gate, self.entered = [], threading.Event(), threading.Event()
        self.model, self.outages = ScriptedModel(self._reply), 0

    def agent(self, **settings):
        @bethink.tool
        def ship(item: str) -> str:
            """Ship an item."""
            self.effects.append(item)
            return f"Shipped {item}."

        @bethink.tool(approval=True)
        def refund(item: str) -> str:
            """Refund an item."""
            self.effects.append(f"refund {item}")
            return f"Refunded {item}."

        @bethink.tool
        def slow(item: str) -> str:
            """Ship an item slowly."""
            self.entered.set()
            self.gate.wait(30)
            self.effects.append(item)
            return f"Shipped {item}."

        @bethink.tool
        def flaky(item: str) -> str:
            """Ship an item, and lose the reply."""
            self.effects.append(item)
            raise ConnectionResetError

        @bethink.tool(effect="read")
        def whoami(item: str, context: bethink.Context) -> str:
            """Say who is asking."""
            return f"{context.world.get(item)} with {context.deps}"

        tools = [ship, refund, slow, flaky, whoami, bethink.ask_user]
        return bethink.Agent(self.model, tools, **settings)

    def _reply(self, messages):
        said = [message.text for message in messages if message.role == "user"]
        last = next(one for one in reversed(messages) if one.role in ("user", "tool"))
        if last.role == "tool":
            if self.outages:
                self.outages -= 1
                return ModelError("the model is down")
            return last.text
        tool, argument = ["", *last.text.split()][-2:]
        if tool == "ask_user":
            return Call(tool, {"question": f"Which {argument}?"})
        if tool in ("ship", "refund", "slow", "flaky", "whoami"):
            return Call(tool, {"item": argument})
        return " | ".join(said)


class Served:
    def __init__(self, agent, *, wrap=lambda app: app, port=0, **options):
        self.app = App(agent, **{"token": TOKEN} | options)
        listener = socket.create_server(("127.0.0.1", port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        config = uvicorn.Config(
            wrap(self.app), log_config=None, ws="none", timeout_graceful_shutdown=1
        )
        self._server, self.loop = uvicorn.Server(config), asyncio.new_event_loop()
        serving = self._server.serve([listener])
        threading.Thread(target=self._run, args=[serving], daemon=True).start()
        self._stopped = threading.Event()
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=30, verify=False)
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=TOKEN,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(verify=False),  # loading certificates is slow
        )

    def _run(self, serving):
        self.loop.run_until_complete(serving)
        self.loop.close()
        self._stopped.set()

    def drain(self, seconds):
        return asyncio.run_coroutine_threadsafe(self.app.drain(seconds), self.loop)

    def stop(self, *, wait=False):
        self.http.close()
        self.client.close()
        self._server.should_exit = True
        assert not wait or self._stopped.wait(30)

    def run(self, task, **body):
        response = self.http.post("/api/runs", json={"task": task, **body})
        return response.raise_for_status().json()


class Chat:
    """A front end: it keeps the messages, and sends them all each time."""

    def __init__(self, served, messages=(), **options):
        self.served, self.messages, self.options = served, list(messages), options

    def say(self, content):
        self.messages += [user(content), None]
        return self.again()

    def again(self):
        """Sends the last request once more."""
        create = self.served.client.chat.completions.create
        self.last = create(model="agent", messages=self.messages[:-1], **self.options)
        if self.options.get("stream"):
            self.last = list(self.last)
            text = "".join(one.delta.content or "" for c in self.last for one in c.choices)
        else:
            text = self.last.choices[0].message.content
        self.messages[-1] = assistant(text)
        return text


def user(content):
    return {"role": "user", "content": content}


def assistant(content):
    return {"role": "assistant", "content": content}
