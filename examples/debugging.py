"""An agent that finds and fixes a bug. It is not done until the tests really pass.

    python examples/debugging.py

It needs bubblewrap, and uses the model in BETHINK_MODEL.
"""

import tempfile
from pathlib import Path

import bethink

STATS = """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    if len(ordered) % 2:
        return ordered[middle]
    return (ordered[middle] + ordered[middle + 1]) / 2
"""

# These are kept out of the folder, so the agent cannot pass them by changing them.
TESTS = """\
from stats import median

for values, expected in [([3, 1, 2], 2), ([4, 1, 3, 2], 2.5), ([1, 5], 3)]:
    assert median(values) == expected, f"median({values}) gave {median(values)}, not {expected}"
print("All passed.")
"""


def debug(project: Path) -> bethink.Result:
    sandbox = bethink.Sandbox(project)
    run_python, *_ = sandbox

    async def tests_pass(answer: str) -> bool | str:
        seen = await run_python(TESTS)
        return seen.text.endswith("All passed.") or seen.text

    agent = bethink.Agent(
        tools=[bethink.Files(project), sandbox],
        instructions="Reproduce the bug, make the smallest fix, then run the code again.",
        check=tests_pass,
    )
    return agent.run("In stats.py, median([4, 1, 3, 2]) should be 2.5 and is not. Fix it.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        stats = Path(folder, "stats.py")
        stats.write_text(STATS)
        result = debug(Path(folder))
        result.raise_for_status()
        print(result.answer, stats.read_text(), sep="\n\n")
