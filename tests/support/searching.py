"""Scripted models for searches, whose calls come at once and in any order."""

import asyncio
from collections import Counter

from bethink.testing import ScriptedModel


class Slow(ScriptedModel):
    """`delay` gives the seconds before each reply. `most` is how many were awaited at once."""

    def __init__(self, script, delay=lambda: 0.002):
        super().__init__(script)
        self.delay, self.waiting, self.most = delay, 0, 0

    async def complete(self, prompt):
        self.waiting += 1
        self.most = max(self.most, self.waiting)
        await asyncio.sleep(self.delay())
        self.waiting -= 1
        return await super().complete(prompt)


def in_turn(replies_to):
    """A script whose reply to the same messages is the next of those that `replies_to` lists."""
    asked = Counter()

    def script(messages):
        replies, key = replies_to(messages), tuple(message.digest for message in messages)
        asked[key] += 1
        return replies[(asked[key] - 1) % len(replies)]

    return script


def is_judging(messages):
    return "end your reply with one of these" in messages[0].text


def is_planning(messages):
    return "plan it, in as few items" in messages[-1].text


def part_in(messages):
    """The item of a plan that these messages are about."""
    asked = [message.text for message in messages if "Your part: " in message.text]
    return asked[-1].rpartition("Your part: ")[2].partition("\n")[0] if asked else None


def observed(messages):
    return [message.text for message in messages if message.role == "tool"]


def fates(result):
    return {node.id: node.fate for node in result.tree}


def is_reflecting(messages):
    return "A try at a task has failed" in messages[0].text
