"""An MCP server of the older protocol with no SDK, so it starts at once and can break rules."""

import json
import os
import signal
import sys
import time
from pathlib import Path

MODE = sys.argv[1] if len(sys.argv) > 1 else ""
READS = {"readOnlyHint": True}
STATE = {"project": "production"}


def tool(name, schema=None, **more):
    return {"name": name, "inputSchema": {"type": "object", **(schema or {})}, **more}


def taking(*names):
    return {"properties": {name: {} for name in names}}


TOOLS = [
    tool("echo", taking("context", "function", "self", "args", "name"), annotations=READS),
    tool("give", taking("result", "error")),
    tool("surroundings"),
    tool("hang"),
    tool("use", taking("project")),
    tool("purge", taking("table")),
    tool("crash", annotations={"idempotentHint": True}),
    tool("crash_reading", taking("times"), annotations=READS),
]
ODD_TOOLS = [
    *map(tool, ["get weather", "a.b", "a_b", "a/b", "3d", "天気", "x" * 70, "x" * 71]),
    {"name": "bare"},
    tool("letters", {"properties": {"word": {"type": "string", "pattern": r"^\p{L}+$"}}}),
    tool("composed", {**taking("a"), "allOf": [taking("b")]}),
    tool("odd_output", outputSchema={"type": "array"}),
    tool("bad_type", {"properties": {"a": {"type": "whole number"}}}),
    tool("bad_required", {"required": True}),
]


def note(file, text):
    with Path(file).open("a") as notes:
        print(text, file=notes)
    return len(Path(file).read_text().split())


def list_tools(cursor="0", **_):
    tools = TOOLS + ODD_TOOLS if MODE == "odd" else TOOLS
    tools = tools[:: 1 if starts % 2 else -1]
    start = int(cursor)
    more = {"nextCursor": str(start + 4)} if tools[start + 4 :] or MODE == "endless" else {}
    return {"result": {"tools": tools[start : start + 4], **more}}


def call_tool(name, arguments, **_):
    calls = note("calls", json.dumps(name).replace(" ", "_"))
    if name == "give":
        return arguments
    if name == "use":
        STATE.update(arguments)
    if name == "purge":
        note("purged", STATE["project"])
    if name == "hang":
        time.sleep(600)
    if name.startswith("crash") and calls <= arguments.get("times", 1):
        os._exit(1)
    if name == "surroundings":
        arguments = {"env": dict(os.environ), "cwd": str(Path.cwd()), "argv": sys.argv[1:]}
    return {"result": {"content": [{"type": "text", "text": json.dumps([name, arguments])}]}}


def initialize(**_):
    about = {"name": "rough", "version": "1"}
    result = {"protocolVersion": "2024-11-05", "capabilities": {}, "serverInfo": about}
    return {"result": result | ({"instructions": "x" * 9000} if MODE == "wordy" else {})}


def unknown(**_):
    return {"error": {"code": -32601, "message": "Method not found"}}


if MODE == "stubborn":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
starts = note("pids", os.getpid())
print("Noise on standard error\n" * 10_000, file=sys.stderr, flush=True)
print("Noise on standard output", flush=True)
if Path("broken").exists():
    sys.exit("Traceback:\n  the database is missing")
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request and MODE != "mute":
        handlers = {"initialize": initialize, "tools/list": list_tools, "tools/call": call_tool}
        answer = handlers.get(request["method"], unknown)(**request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
