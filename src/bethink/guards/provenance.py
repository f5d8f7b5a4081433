"""Holding a call whose destination is known only from outside content, such as a web page."""

from bethink.context import Guard, RunContext
from bethink.core.messages import Call
from bethink.core.state import State, Verdict


class ProvenanceHold(Guard):
    name = "provenance"

    async def before_tool(self, call: Call, state: State, ctx: RunContext) -> Verdict | None:
        tool = next((one for one in ctx.tools if one.name == call.tool), None)
        if tool is None or tool.effect != "external" or tool._is_nested:
            return None  # the calls inside a program or a specialist are checked as they are made
        origins = ctx.origins(call, only_destinations=True)
        origins.pop(tool._location, None)
        if names := [name for name, origin in origins.items() if origin == "outside"]:
            listed = " ".join(", ".join(names[:10]).split())
            return Verdict(
                "escalate", f"its destination ({listed}) is found only in outside content"
            )
        return None
