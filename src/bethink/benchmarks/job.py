"""What `bethink eval` gives a benchmark, and what it gets back."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from bethink import Agent, TreeOfThoughts
from bethink.evals import Suite

T = TypeVar("T")

Setup = tuple[Agent, Suite]


class Job(Protocol):
    task: str
    eval_id: str
    data: Path
    corpus: Path | None
    cache: Path
    flags: dict[str, Any]
    """The agent's flags that were given."""

    def select(self, cases: list[T]) -> list[T]: ...

    def agent(self, **defaults: Any) -> Agent:
        """From the flags. Takes `Agent`'s arguments, `docs`, and `trial_steps` for each trial."""

    def marker_agent(self, output: Any) -> Agent: ...

    def tries_alternatives(self) -> bool:
        """Whether the strategy searches, plans or makes several trials."""


def own_tree(job: Job, tree: TreeOfThoughts) -> TreeOfThoughts | None:
    """The benchmark's own tree, unless another strategy is named."""
    searches = {None: tree.search, "tot-bfs": "bfs", "tot-dfs": "dfs"}
    search: Any = searches.get(job.flags.get("strategy"))
    return replace(tree, search=search) if search else None
