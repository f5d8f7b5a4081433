"""An agent for conversations on workers. With RELEASE=2 its tools and instructions differ."""

import os

import bethink
from bethink import Call
from bethink.testing import ScriptedModel
from cluster.fleet import _pay

RELEASE = os.environ.get("RELEASE", "1")
deps = {"till": f"till {RELEASE}"}


@bethink.tool(effect="read")
def till(context: bethink.Context):
    """Which till is in use."""
    return context.deps["till"]


pay = bethink.tool(_pay, name=f"pay_{RELEASE}")
pay_big = bethink.tool(_pay, name="pay_big", approval=True, description=f"Pay, {RELEASE}.")


def script(messages):
    """A task is a verb and a word. The answer is the last result, or all that it was sent."""
    start = max(n for n, m in enumerate(messages) if m.role == "user" and m.text.startswith("!"))
    verb, word = messages[start].text[1:].split()[:2]
    results = [m.text for m in messages[start:] if m.role == "tool" and not m.error]
    if results or verb == "echo":
        return results[-1] if results else " | ".join(message.text for message in messages)
    return {
        "pay": Call(pay.name, {"bill": word}),
        "big": Call("pay_big", {"bill": word}),
        "till": Call("till", {}),
        "ask": Call("ask_user", {"question": f"Which {word}?"}),
        "code": Call("run_code", {"code": f"[pay_big(bill='{word}' + n) for n in 'ab']"}),
    }[verb]


class Model(ScriptedModel):
    async def complete(self, prompt):
        self.prompts.clear()
        return await super().complete(prompt)


TOOLS = [pay, pay_big, till, bethink.ask_user, bethink.CodeMode([pay_big])]
agent = bethink.Agent(
    Model(script), TOOLS, instructions=f"Release {RELEASE}.", metadata={"release": RELEASE}
)
