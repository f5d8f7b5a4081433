"""Fit the weights in `tools/documents/ranking.py`, and time the index.

    python benchmarks/fit_ranking.py DATA_FOLDER

Fits on the HotpotQA train file and the first half of the dev file. No model is used.
"""

import gzip
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bethink.core.tool import Context
from bethink.tools.documents.ranking import Ranking, Text
from bethink.tools.documents.search import Documents


def load(path):
    with gzip.open(path, "rt") as lines:
        return [json.loads(line) for line in lines]


def choices(index, record):
    """After one passage and after two: the features of each candidate, and which are right."""
    gold = {title for title, _ in record["supporting_facts"]}
    ranking = Ranking(index, Text(index, record["question"]))
    shown = ranking.answers(record["question"], ())[:1]
    for several in (0, 1):
        features = ranking.lead_features(shown)
        needed = gold - {passage.title for passage in shown}
        right = [passage.title in needed for passage in features]
        nothing_more = [0] * 9 + [1 - several, several]
        yield [[*row, 0, 0] for row in features.values()] + [nothing_more], [*right, not any(right)]
        shown.append(ranking.leads(shown)[0][0])


def fit(cases):
    """Softmax regression, by gradient ascent with momentum."""
    widest = max(len(right) for _, right in cases)
    features = np.array([rows + [[0] * 11] * (widest - len(rows)) for rows, _ in cases])
    right = np.array([row + [0] * (widest - len(row)) for _, row in cases])
    exists = np.array([[i < len(row) for i in range(widest)] for _, row in cases])
    weights, speed = np.zeros(11), 0
    for _ in range(600):
        probability = np.exp(features @ weights) * exists
        probability /= probability.sum(1, keepdims=True)
        wanted = probability * right / (probability * right).sum(1, keepdims=True)
        speed = 0.95 * speed + np.tensordot(wanted - probability, features) / len(cases)
        weights += speed
    return weights.round(1).tolist()


def follow(documents, records):
    """Search for the question and then for the first lead, twice at most."""
    search = next(iter(documents))
    both, pages, seconds = 0, 0, []
    for record in records:
        context, query, read = Context(record["question"], room=560), record["question"], set()
        for _ in range(3):
            started = time.perf_counter()
            observation = search(query, context)
            seconds.append(time.perf_counter() - started)
            read |= {source.title for source in observation.sources}
            if not observation.leads:
                break
            query = observation.leads[0].args["query"]
        both += {title for title, _ in record["supporting_facts"]} <= read
        pages += len(read)
    print(f"both gold pages read: {both} of {len(records)}; {pages / len(records):.2f} pages each")
    cuts = statistics.quantiles(seconds, n=100)
    print(f"a search: median {cuts[49] * 1e3:.1f} ms, p95 {cuts[94] * 1e3:.1f}, n={len(seconds)}")


def main(folder):
    dev = load(folder / "dev_distractor.jsonl.gz")
    tuning = dev[: len(dev) // 2]
    with tempfile.TemporaryDirectory() as os.environ["BETHINK_CACHE"]:
        started = time.perf_counter()
        documents = Documents(folder / "corpus.jsonl.gz")
        print(f"indexing: {time.perf_counter() - started:.1f} s")
        follow(documents, tuning)
        if "--time-only" not in sys.argv:
            records = tuning + load(folder / "train_distractor.jsonl.gz")
            weights = fit([case for r in records for case in choices(documents._index, r)])
            print(f"LEAD_WEIGHTS = {tuple(weights[:9])}\nNO_LEAD = {tuple(weights[9:])}")


if __name__ == "__main__":
    main(Path(sys.argv[1], "hotpotqa"))
