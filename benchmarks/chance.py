"""Two controls that stand in for a model."""

import json
import random
import re

from bethink.core.messages import Message, RawCall, digest
from bethink.core.model import Completion, ModelInfo, Usage


class NoCalls:
    """Asks for more detail, whatever the task."""

    name = "no-calls"

    async def prepare(self):
        return ModelInfo(native=True)

    async def complete(self, prompt):
        return Completion((self.reply(prompt),), Usage(model_calls=1))

    def reply(self, prompt):
        return Message("assistant", "Could you tell me more?")


class Chance(NoCalls):
    """Calls any tool with words from the conversation, or answers with all that tools showed."""

    name = "chance"

    def reply(self, prompt):
        texts = [message.text for message in prompt.messages[1:]]
        rng = random.Random(digest(texts))
        if not prompt.tools or rng.random() < 0.5:
            return Message("assistant", " ".join(texts[1:]) or "Could you tell me more?")
        words, tool = re.findall(r"\w+(?:[-@.:]\w+)*", " ".join(texts)), rng.choice(prompt.tools)
        numbers = [int(word) for word in words if word.isdecimal()] or [0]
        pools = {"integer": numbers, "number": numbers, "boolean": [True, False]}
        arguments = {
            name: rng.choice(schema.get("enum") or pools.get(schema.get("type"), words))
            for name, schema in tool.properties.items()
            if name in tool.parameters.get("required", ())
        }
        call = RawCall(f"call{len(texts)}", tool.wire_name, json.dumps(arguments))
        return Message("assistant", "", (call,))


CONTROLS = {model.name: model for model in (Chance(), NoCalls())}
