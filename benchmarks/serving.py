"""What `bethink serve` adds to a turn, and whether a turn survives its being killed.

    python benchmarks/serving.py [CONVERSATIONS [TURNS]]

Clients use the OpenAI route, and send the whole history each turn. The model is a script that
answers at once, so this measures mechanics only. Every other turn makes a payment, by appending a
line to a file. The tool is not idempotent, so a kill in the middle of it leaves the run in doubt:
the client then looks in the file and says whether it happened, as a person would.

1. Faults: all conversations at once. The server gets SIGKILL twice, and then SIGTERM, after which
   it starts with changed tools and instructions.
2. Latency: the same turns through the server and by `agent.arun`, one at a time and then with all
   conversations open and a pause between turns. Without pauses it would measure the queue.
"""

import asyncio
import os
import random
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp
import psutil

import bethink
from bethink import Call
from bethink.testing import ScriptedModel

TOKEN = "benchmark"
PAUSE = 5  # seconds between a reply and the next message
PACED_TURNS = 4
IS_NEW = os.environ.get("RELEASE") == "2"


@bethink.tool(name="send_payment" if IS_NEW else "pay")
def pay(invoice: str) -> str:
    """Pay an invoice."""
    with Path(os.environ["LEDGER"]).open("a") as ledger:
        ledger.write(f"{invoice}\n")
    return "Paid."


def script(messages):
    start = max(n for n, message in enumerate(messages) if message.role == "user")
    verb, name = messages[start].text.split()[:2]
    results = [message for message in messages[start:] if message.role == "tool"]
    if verb == "Pay" and all(message.error for message in results):
        return Call(pay.name, {"invoice": name})
    return f"Done with {name}, after {sum(m.role == 'user' for m in messages) - 1} turns."


class Model(ScriptedModel):
    async def complete(self, prompt):
        self.prompts.clear()
        await asyncio.sleep(0)  # as a real model lets other runs go on
        return await super().complete(prompt)


def make_agent(store):
    return bethink.Agent(Model(script), [pay], instructions=f"Release {1 + IS_NEW}.", store=store)


def message_for(conversation, turn):
    return f"{'Pay' if turn % 2 else 'Note'} {conversation}-{turn}"


class Server:
    def __init__(self, store):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.store, self.url = store, f"http://127.0.0.1:{self.port}"

    def start(self, release):
        command = ["serve", f"{__file__}:agent", "--port", str(self.port), "--store", self.store]
        settings = os.environ | {"BETHINK_TOKEN": TOKEN, "RELEASE": release}
        self.process = subprocess.Popen([sys.executable, "-m", "bethink", *command], env=settings)

    async def stop(self, how):
        self.process.send_signal(how)
        return await asyncio.to_thread(self.process.wait)


class Client:
    def __init__(self, session, server):
        self.session, self.server, self.counts = session, server, Counter()

    async def say(self, messages, text):
        messages.append({"role": "user", "content": text})
        for _ in range(400):
            try:
                url, body = f"{self.server.url}/v1/chat/completions", {"messages": messages}
                async with self.session.post(url, json=body) as response:
                    if response.status == 200:
                        reply = await response.json()
                        messages.append(reply["choices"][0]["message"])
                        return reply["bethink"]["status"]
                    assert response.status in (429, 503), await response.text()
            except aiohttp.ClientError:
                pass
            self.counts["retries"] += 1
            await asyncio.sleep(0.5)
        raise TimeoutError(text)

    async def turn(self, messages, text):
        status = await self.say(messages, text)
        while status == "in_doubt":
            self.counts["in doubt"] += 1
            status = await self.say(messages, "happened" if paid()[text[4:]] else "not happened")
        self.counts["turns"] += 1
        return messages[-1]["content"]


def paid():
    return Counter(Path(os.environ["LEDGER"]).read_text().split())


async def faults(client, conversations, turns):
    server, total, wrong = client.server, conversations * turns, []

    async def converse(number):
        messages = []
        for turn in range(turns):
            reply = await client.turn(messages, message_for(f"f{number}", turn))
            if reply != f"Done with f{number}-{turn}, after {turn} turns.":
                wrong.append(reply)

    async def disturb():
        plan = [(signal.SIGKILL, "1"), (signal.SIGKILL, "1"), (signal.SIGTERM, "2")]
        for quarter, (how, release) in enumerate(plan, 1):
            while client.counts["turns"] < total * quarter / 4:
                await asyncio.sleep(0.01)
            code = await server.stop(how)
            cut = len(bethink.Store(server.store).runs(status="unfinished"))
            print(f"{how.name}: exit code {code}, {cut} runs cut off")
            server.start(release)

    began = time.perf_counter()
    await asyncio.gather(disturb(), *map(converse, range(conversations)))
    payments, runs = paid(), bethink.Store(server.store).runs()
    wanted = [f"f{n}-{turn}" for n in range(conversations) for turn in range(1, turns, 2)]
    failures = {
        "wrong replies": len(wrong),
        "payments missing": sum(not payments[name] for name in wanted),
        "payments repeated": sum(count > 1 for count in payments.values()),
        "runs too many or too few": abs(len(runs) - total),
        "conversations split": len({run.conversation for run in runs}) - conversations,
    }
    print(f"{dict(client.counts)} in {time.perf_counter() - began:.0f} s\n{failures}", *wrong[:3])
    return not any(failures.values())


def served(client):
    messages = []
    return lambda text: client.turn(messages, text)


def direct(agent):
    ids = [None]

    async def speak(text):
        ids.append((await agent.arun(text, after=ids[-1])).raise_for_status().id)

    return speak


async def timed(speak, text):
    began = time.perf_counter()
    await speak(text)
    return 1000 * (time.perf_counter() - began)


async def one_at_a_time(client, agent, conversations, turns):
    """The two ways alternate, so that other load on the machine falls on both."""
    times = {"served": [], "direct": []}
    for number in range(conversations):
        speakers = {"served": served(client), "direct": direct(agent)}
        for turn in range(turns):
            for way, speak in speakers.items():
                times[way].append(await timed(speak, message_for(f"{way}{number}", turn)))
    report(f"{conversations} conversations of {turns} turns, one at a time", times)


async def all_open(client, agent, conversations):
    times = {"served": [], "direct": []}

    async def converse(way, number):
        speak, chance = served(client) if way == "served" else direct(agent), random.Random(number)
        for turn in range(PACED_TURNS):
            await asyncio.sleep(chance.uniform(0, PAUSE) if turn == 0 else PAUSE)
            times[way].append(await timed(speak, message_for(f"open-{way}{number}", turn)))

    cpu = {}
    for way, pid in (("served", client.server.process.pid), ("direct", os.getpid())):
        began = cpu_seconds(pid)
        await asyncio.gather(*(converse(way, number) for number in range(conversations)))
        cpu[way] = 1000 * (cpu_seconds(pid) - began) / len(times[way])
    report(f"{conversations} conversations at once, each with a turn every {PAUSE} s", times)
    print(f"  CPU a turn: {cpu['served']:.1f} ms in the server, {cpu['direct']:.1f} ms direct")


def cpu_seconds(pid):
    return sum(psutil.Process(pid).cpu_times()[:2])


def report(title, times):
    print(title)
    for way, each in times.items():
        each.sort()
        n, spread = len(each), round(0.98 * len(each) ** 0.5)  # the ranks of a 95% interval
        print(
            f"  {way}: median {statistics.median(each):.1f} ms ({each[n // 2 - spread]:.1f} to "
            f"{each[n // 2 + spread]:.1f}), p95 {each[n * 95 // 100]:.1f} ms, n = {n}"
        )
    added = statistics.median(times["served"]) - statistics.median(times["direct"])
    print(f"  added at the median: {added:.1f} ms")


async def main(folder, conversations=200, turns=20):
    os.environ["LEDGER"] = f"{folder}/ledger.txt"
    Path(os.environ["LEDGER"]).touch()
    server, headers = Server(f"{folder}/served.db"), {"Authorization": f"Bearer {TOKEN}"}
    server.start("1")
    try:
        connector = aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(headers=headers, connector=connector) as session:
            is_sound = await faults(Client(session, server), conversations, turns)
            client, agent = Client(session, server), make_agent(f"{folder}/direct.db")
            await one_at_a_time(client, agent, min(conversations, 20), turns)
            await all_open(client, agent, conversations)
    finally:
        await server.stop(signal.SIGTERM)
    return is_sound


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if not asyncio.run(main(folder, *map(int, sys.argv[1:]))):
            sys.exit("A turn was lost, or a payment repeated.")
else:
    agent = make_agent(None)
