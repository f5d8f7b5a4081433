"""The papers' benchmarks. They use only public names, and nothing else knows any one of them."""

from collections.abc import Callable

from bethink.benchmarks import (
    alfworld,
    bfcl,
    code,
    crosswords,
    fever,
    game24,
    hotpotqa,
    webshop,
    writing,
)
from bethink.benchmarks.job import Job, Setup

BENCHMARKS: dict[str, Callable[[Job], Setup]] = {
    "hotpotqa": hotpotqa.setup,
    "fever": fever.setup,
    "bfcl": bfcl.setup,
    "game24": game24.setup,
    "crosswords": crosswords.setup,
    "writing": writing.setup,
    "alfworld": alfworld.setup,
    "webshop": webshop.setup,
    **dict.fromkeys(("humaneval", "mbpp", "leetcode", "humaneval-rs"), code.setup),
}
FLAGS = {"corpus": ["hotpotqa", "fever", "webshop"], "oracle": ["hotpotqa", "fever"]}
"""The flags of `eval` that only some benchmarks take."""
