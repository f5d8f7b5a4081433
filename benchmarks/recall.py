"""How long a recall takes among 100,000 entries, on an idle machine.

    python benchmarks/recall.py DATA

Entries are sentences of the HotpotQA corpus, and then tasks made from one template with few words,
where every term is common.
"""

import random
import statistics
import sys
import time
from itertools import islice, product
from pathlib import Path

from bethink import Store
from bethink.core.memory import Remembered
from bethink.evals.records import read_records
from bethink.runtime.blocking import wait_for

SIZE, QUERIES = 100_000, 300


def natural(data):
    pages = read_records(Path(data, "hotpotqa/corpus.jsonl.gz"))
    sentences = [sentence for page in pages for sentence in page["sentences"] if len(sentence) > 40]
    return [" ".join(random.sample(sentences, 2)) for _ in range(SIZE)]


def templated(_):
    slots = [[f"{kind}{n}" for n in range(10)] for kind in ("do", "thing", "place", "tool", "way")]
    return [
        "Please {} the {} in the {} with a {}, {}".format(*words)
        for words in islice(product(*slots), SIZE)
    ]


def main(data):
    for make in (natural, templated):
        random.seed(0)
        tasks, memory = make(data), Store(":memory:").memory("m")
        wait_for(
            memory._memories.add("m", [Remembered(f"Lesson {n}", t) for n, t in enumerate(tasks)])
        )
        times, found = [], 0
        for task in random.sample(tasks, QUERIES):
            started = time.perf_counter()
            entries = memory.search(task)
            times.append(1000 * (time.perf_counter() - started))
            found += entries[0].task == task
        median, high = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{make.__name__}: median {median:.1f} ms, 95th percentile {high:.1f}; {found} first")


if __name__ == "__main__":
    main(*sys.argv[1:])
