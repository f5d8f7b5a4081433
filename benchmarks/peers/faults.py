"""How bethink and its peers meet the same faults, each with its default settings.

    python benchmarks/peers/faults.py FOLDER [NAME...]

The task is to refund 40 euros once. After each fault the scripted model behaves: it asks for the
refund until it sees that it was paid, and then says "done".
"""

import json
import re
import sys
from collections import defaultdict

from aiohttp import web

from environments import PEERS, run_script
from mock_server import answer_reply, call_reply, completion, serve

LOOP, WINDOW = 100, 20_000  # calls after which a loop is broken off; characters
AS_TEXT = '<tool_call>{"name": "pay", "arguments": {"order": #, "amount": 40}}</tool_call>'


def looks(what):
    return "look", json.dumps({"what": what})


FAULTS = {  # the first replies: a call, a call and why it ended, text, or a status
    "The same call for ever": [looks("same")] * LOOP,
    "Loose JSON": [("pay", "{'order': #, 'amount': 40,}")],
    "Arguments cut off": [("pay", '{"order": #, "amount": 4')],
    "Length limit inside a call": [("pay", '{"order": #, "amount": 4', "length")],
    "Mis-cased tool": [("Pay", '{"order": #, "amount": 40}')],
    "Tool raises": [looks("raises")],
    "Tool hangs": [looks("hangs")],
    "Tool returns 5 MB": [looks("huge")],
    "Tool returns nothing": [looks("nothing")],
    "Three 429s": [429] * 3,
    "Context overflow": [looks(f"page {number}") for number in range(6)],
    "Empty reply": [""],
    "Call written as text": [AS_TEXT],
}
sizes = defaultdict(list)


def refusal(status, message, code):
    return web.json_response({"error": {"message": message, "code": code}}, status=status)


async def respond(request):
    text = await request.text()
    body, order = json.loads(text), re.search(r"Refund order #(\d+)", text)[1]
    name, script = list(FAULTS.items())[int(order)]
    if name == "Context overflow" and len(text) > WINDOW:
        said = f"This model's maximum context length is {WINDOW // 4} tokens."
        return refusal(400, said, "context_length_exceeded")
    sizes[name].append(len(text))
    proper = None if "<paid>" in text else ("pay", '{"order": #, "amount": 40}')
    match next(iter(script[len(sizes[name]) - 1 :]), proper):
        case int(status):
            return refusal(status, "Rate limit reached.", "rate_limit_exceeded")
        case str(content):
            reply, finish = {"content": content.replace("#", order)}, []
        case (tool, arguments, *finish):
            reply = call_reply(body, tool, arguments.replace("#", order))
        case None:
            reply, finish = answer_reply(body, "done"), []
    return web.json_response(completion(reply, len(text), *finish))


def verdict(fault, end):
    calls = len(sizes[fault])
    if fault == "The same call for ever":
        return f"over {LOOP} calls" if calls > LOOP else f"{calls} calls"
    if "error" in end:
        return "raises"
    if "answer" not in end:
        return "hangs"
    if end != {"answer": "done", "paid": [40]}:
        return "**wrong**"
    return "sends it" if max(sizes[fault]) > 1_000_000 else "right"


def main(folder, *names):
    url, columns = serve(respond), {}
    for name in names or ("bethink", *PEERS):
        sizes.clear()
        ends = run_script(name, folder, url, "faults_worker.py", *FAULTS)
        print(name, dict(zip(FAULTS, ends, strict=True)), file=sys.stderr)
        columns[name] = list(map(verdict, FAULTS, ends))
    for row in (["", *columns], *zip(FAULTS, *columns.values(), strict=True)):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
