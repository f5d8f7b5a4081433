"""Accuracy against tokens for each strategy, on the same questions.

    python benchmarks/strategies.py geoquery|wikitables DATA STORE [--model NAME] [--cases 60]

The same command resumes. No strategy sees the answer key. `retry` and `reflexion` try again when
the last query failed or had no rows, and differ only in what the next trial is told.

The control is a majority vote among runs of `react`, the first greedy and the rest sampled. Runs
agree if their last queries gave the same rows, and a vote ends once it is decided. "At equal
tokens" is the accuracy of a mix of two sizes of vote that spends as many tokens as the strategy.
"""

import argparse
import json
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import geoquery
import wikitables
from bethink import Reflexion, Store
from bethink.evals import evaluate
from bethink.evals.intervals import difference, mean, share
from bethink.judges.outcomes import has_failed, is_empty

TASKS = {"geoquery": geoquery, "wikitables": wikitables}
VOTES = (3, 5)


def has_rows(state):
    """The evaluator. Its feedback is the database's own."""
    if not state.receipts:
        return "It ran no query."
    last = state.receipts[-1]
    is_missing = has_failed(last.observation) or is_empty(last.observation)
    return f"The last query gave no rows: {last.brief(600)}" if is_missing else True


STRATEGIES = {  # each with its limit of steps, over that of one run
    "retry": (Reflexion(evaluator=has_rows, steps=geoquery.MAX_STEPS, lessons=False), 4),
    "reflexion": (Reflexion(evaluator=has_rows, steps=geoquery.MAX_STEPS), 4),
    "auto": ("auto", 4),
    "plan": ("plan", 4),
    "lats": ("lats", 4),
}


def ballot(result):
    """None for a run that found nothing, which abstains."""
    for seen in [seen for step in result.steps for seen in step.observations][-1:]:
        with suppress(ValueError, KeyError):
            return (
                repr(sorted(map(str, json.loads(seen.text)["rows"])))
                if not is_empty(seen)
                else None
            )
    return None


def vote(runs):
    """Whether the winner passed, and the tokens spent. Each run is its row and its ballot."""
    counts, tokens = Counter(), 0
    for number, (row, choice) in enumerate(runs, 1):
        counts.update([choice] if choice else [])
        tokens += row.usage.total_tokens
        first, second, *_ = [*sorted(counts.values(), reverse=True), 0, 0]
        if first > second + len(runs) - number:
            break
    winner = max(counts, key=counts.get, default=None)
    return next(row.passed for row, choice in runs if choice == winner), tokens


def measure(options):
    """For each strategy, and each case in order: whether it passed, and its tokens."""
    task, store = TASKS[options.task], Store(options.store)
    suite = task.suite(options.data, options.split, options.cases)
    agent = task.agent(options.data, options.model, store=options.store)

    def run(name, agent, **settings):
        def show(row):
            print(name, row.case, "pass" if row.passed else "fail", flush=True)

        id = f"{options.task}-{options.split}-{name}"
        return evaluate(agent, suite, id=id, on_graded=show, **settings).items

    samples = defaultdict(list)
    for row in run("react", agent, repeat=max(options.votes, default=1)):
        samples[row.case].append((row, ballot(store.result(row.run))))
    found = {
        f"vote of {size}" if size > 1 else "react": [vote(one[:size]) for one in samples.values()]
        for size in (1, *options.votes)
    }
    for name in options.strategies:
        strategy, steps = STRATEGIES[name]
        rows = run(name, agent.replace(strategy=strategy, max_steps=steps * geoquery.MAX_STEPS))
        found[name] = [(row.passed, row.usage.total_tokens) for row in rows]
    return found


def change(before, after):
    changes = [b - a for (a, _), (b, _) in zip(before, after, strict=True)]
    return difference(changes.count(1), changes.count(-1), len(changes)).percent()


def tokens_of(runs):
    return fmean(tokens for _, tokens in runs)


def over_vote(runs, votes):
    """Past the largest vote, it is compared with that."""
    tokens = tokens_of(runs)
    small, large = next(
        (pair for pair in pairwise(votes) if tokens < tokens_of(pair[1])), votes[-1:] * 2
    )
    weight = max(tokens - tokens_of(small), 0) / (tokens_of(large) - tokens_of(small) or 1)
    triples = zip(runs, small, large, strict=True)
    return mean([it - a - weight * (b - a) for (it, _), (a, _), (b, _) in triples], -1, 1).percent()


def report(found):
    react, votes = found["react"], [runs for name, runs in found.items() if name not in STRATEGIES]
    print(f"| n = {len(react)} | Right | Tokens | Over `react` | Over a vote of equal tokens |")
    for name, runs in found.items():
        right = share(sum(passed for passed, _ in runs), len(runs)).percent()
        changes = change(react, runs) if runs is not react else ""
        control = over_vote(runs, votes) if name in STRATEGIES else ""
        print(f"| {name} | {right} | {tokens_of(runs):,.0f} | {changes} | {control} |")
    if {"retry", "reflexion"} <= found.keys():
        print("reflexion over retry:", change(found["retry"], found["reflexion"]))


def plot(found, title, file):
    from matplotlib.figure import Figure

    axes = Figure((7, 3.6), layout="constrained").subplots()
    points = {
        name: (tokens_of(runs), share(sum(passed for passed, _ in runs), len(runs)))
        for name, runs in found.items()
    }
    for name, (tokens, right) in points.items():
        bar = [[100 * (right.value - right.low)], [100 * (right.high - right.value)]]
        color = "tab:blue" if name in STRATEGIES else "gray"
        axes.errorbar(tokens, 100 * right.value, bar, fmt="o", color=color, elinewidth=0.4)
        side = -1 if name in ("react", "retry", "auto") else 1  # these lie close to others
        place = {"xytext": (5 * side, 4), "ha": "left" if side > 0 else "right"}
        axes.annotate(name, (tokens, 100 * right.value), textcoords="offset points", **place)
    votes = [(x, 100 * y.value) for name, (x, y) in points.items() if name not in STRATEGIES]
    axes.plot(*zip(*votes, strict=True), "--", color="gray", linewidth=1)
    axes.set(title=title, xlabel="Tokens a question", ylabel="Right, % (95% interval)", xlim=0)
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("data", type=Path)
    parser.add_argument("store")
    parser.add_argument("--model", default="local")
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--split", choices=["train", "test"], default="test")
    parser.add_argument("--strategies", nargs="*", choices=STRATEGIES, default=[*STRATEGIES])
    parser.add_argument("--votes", nargs="*", type=int, default=VOTES)
    parser.add_argument("--plot", metavar="PNG")
    options = parser.parse_args()
    report(found := measure(options))
    if options.plot:
        plot(found, f"{options.task}, {options.model}, n = {len(found['react'])}", options.plot)


if __name__ == "__main__":
    main()
