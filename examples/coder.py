"""An agent that mends a failing test in a git repository, with a person approving each diff.

    python examples/coder.py

It needs bubblewrap and git, and uses the model in BETHINK_MODEL.
"""

import subprocess
import tempfile
from pathlib import Path

import bethink

PROJECT = {
    "AGENTS.md": "Run the tests with `python -m unittest`. Never change a test to make it pass.\n",
    "shop/__init__.py": "",
    "shop/prices.py": """\
def discounted(cents, percent):
    return cents * (100 - percent) // 100
""",
    "shop/cart.py": """\
from shop.prices import discounted


def total(prices, percent=0):
    return sum(discounted(cents, percent) for cents in prices)
""",
    "test_cart.py": """\
import unittest

from shop.cart import total


class Total(unittest.TestCase):
    def test_the_discount_is_rounded_once_and_to_the_nearest_cent(self):
        self.assertEqual(total([199, 199, 199], percent=15), 507)
        self.assertEqual(total([199, 199], percent=10), 358)
        self.assertEqual(total([105], percent=5), 100)
""",
}


def make_repository(folder: Path) -> None:
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    git = ["git", "-C", str(folder), "-c", "user.name=Shop", "-c", "user.email=shop@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Add discounts"]):
        subprocess.run([*git, *command], check=True, capture_output=True)


def mend(repository: Path) -> bethink.Result:
    sandbox = bethink.Sandbox(repository, shell=True)
    run_shell = next(tool for tool in sandbox if tool.name == "run_shell")

    async def tests_pass(answer: str) -> bool | str:
        # The tests as they were committed, so that changing them does not help.
        seen = await run_shell(
            "git show HEAD:test_cart.py > /tmp/test_cart.py && python -m unittest discover /tmp"
        )
        return (not seen.error and seen.text.endswith("OK")) or seen.text

    files = bethink.Files(repository, approval=True)
    agent = bethink.Agent(tools=[files, sandbox], check=tests_pass)
    result = agent.run("A test fails. Find the cause and fix it.")
    while question := result.question:
        is_approved = input(f"{question.text}\nApply it? [y/N] ").strip().lower() == "y"
        decision = bethink.Decision.approve() if is_approved else bethink.Decision.deny()
        result = agent.resume(result.id, decision, about=question.id)
    return result


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make_repository(Path(folder))
        result = mend(Path(folder))
        result.raise_for_status()
        print(result.answer, *result.files, sep="\n")
