"""What the loop guard would have done to the papers' recorded runs.

    python benchmarks/loops.py DATA_FOLDER

A run is counted as looping, by a rule that is not the guard's, if it failed and some action
gave the same observation three times or more, in a row or not.
"""

import sys
from collections import Counter
from pathlib import Path

import recorded
from bethink.evals.intervals import share
from bethink.judges.loops import looping


def report(name, trajectories):
    counts = Counter()
    for one in trajectories:
        verdicts = [looping(state) for state in one.states()]
        loops = max(Counter(one.steps).values(), default=0) >= 3
        kind = "successful" if one.succeeded else "looping" if loops else "other failed"
        counts[kind] += 1
        counts[kind, "nudged"] += any(verdict.feedback for verdict in verdicts)
        counts[kind, "stopped"] += any(verdict.decision == "stop" for verdict in verdicts)
    print(name)
    for kind in ("successful", "looping", "other failed"):
        done = (
            f"{what} {counts[kind, what]}, {share(counts[kind, what], counts[kind]).percent()}"
            for what in ("nudged", "stopped")
            if counts[kind]
        )
        print(f"  {counts[kind]} {kind}: {'; '.join(done)}")


def main(data):
    loaders = (recorded.hotpotqa, recorded.fever, recorded.webshop)
    sets = {load.__name__: load(Path(data)) for load in loaders}
    for name, trajectories in sets.items():
        report(name, trajectories)
    report("all", [one for trajectories in sets.values() for one in trajectories])


if __name__ == "__main__":
    main(*sys.argv[1:])
