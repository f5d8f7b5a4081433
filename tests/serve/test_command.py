"""`bethink serve` as a process, and the example that it serves."""

import re
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import openai
import pytest

import bethink
from browsing import example
from loopback import call
from served import Chat, Served, user, wait_until

APP = """
import pathlib, time, bethink
from bethink.testing import ScriptedModel

@bethink.tool
def ship() -> str:
    "Ship it."
    pathlib.Path("begun").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.01)
    return "Shipped."

agent = bethink.Agent(ScriptedModel([bethink.Call("ship", {}), "It is on its way."]), [ship])
"""


def test_it_prints_a_token_and_drains_at_sigterm():
    Path("app.py").write_text(APP)
    command = [sys.executable, "-m", "bethink", "serve", "app.py:agent", "--port", "0"]
    with subprocess.Popen([*command, "--store", "own.db"], stderr=subprocess.PIPE) as process:
        try:
            token = process.stderr.readline().decode().split()[-1]
            url = re.search(r"http://127.0.0.1:\d+/v1", process.stderr.readline().decode())[0]
            client = openai.OpenAI(base_url=url, api_key=token, max_retries=0)
            with pytest.raises(openai.AuthenticationError):
                openai.OpenAI(base_url=url, api_key="wrong").models.list()
            stream = client.chat.completions.create(model="m", messages=[user("Go")], stream=True)
            wait_until(Path("begun").exists)
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: httpx.get(url.replace("v1", "health")).status_code == 503)
            Path("go").touch()
            assert "".join(c.choices[0].delta.content or "" for c in stream) == "It is on its way."
            assert process.wait(30) == 0
        finally:
            process.kill()
    assert [run.status for run in bethink.Store("own.db").runs()] == ["done"]


def test_the_support_desk_leaves_a_large_refund_to_the_staff(server, monkeypatch):
    monkeypatch.setenv("BETHINK_MODEL", "openai:test")
    desk = example("support_desk")
    served = Served(desk.agent, user=desk.customer)

    def refund(order, amount):
        return call("refund", {"order": order, "amount": amount})

    def refunded():
        return [order["refunded"] for order in desk.sql("SELECT * FROM orders")]

    server.script = [refund(19, 10), refund(17, 40), "Done.", refund(18, 400), "Refunded."]
    chat = Chat(served)
    assert chat.say("Refund the rug and the lamp") == "Done."
    assert "Someone else has to decide" in chat.say("And the desk")
    assert refunded() == [40, 0, 0]
    monkeypatch.setattr("builtins.input", lambda prompt: "y" if "amount=400" in prompt else "n")
    runpy.run_path(desk.__file__, run_name="__main__")
    assert (chat.again(), refunded()) == ("Refunded.", [40, 400, 0])
    served.stop()
