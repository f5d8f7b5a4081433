"""Recall of HotpotQA's gold pages by words, by meaning and by both, and the time that each takes.

    python benchmarks/retrieval.py DATA [--dev-pages] [--tune]

The query is the question. Reports on the second half of the dev file; `--tune` tries weights on
the first half. `--dev-pages` indexes only the dev questions' own ten pages each, which is under
half of the corpus. Times are CPU time on one thread.
"""

import gzip
import heapq
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

from bethink import Context, Documents
from bethink.evals.intervals import mean
from bethink.retrieval import Retriever, default_embedder
from bethink.tools.documents import ranking

DEPTHS = (2, 5, 10)


def load(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def timed(function, *args, **options):
    started = time.process_time()
    return function(*args, **options), time.process_time() - started


def ranked(documents, question):
    index = documents._index
    found = ranking.Ranking(index, ranking.Text(index, question)).answers(question, ())
    return [passage.title for passage in found]


def nearest(documents, question):
    scores = documents._index.similarities(question)
    found = documents._index.by_keys(heapq.nlargest(20, scores, key=scores.get))
    return [passage.title for passage in sorted(found, key=lambda one: -scores[one.key])]


def report(mode, records, rank, search=None):
    """`search` is what a query is timed with, if it does more than `rank`."""
    recalls, seconds = {depth: [] for depth in DEPTHS}, []
    for record in records:
        default_embedder(required=True)._cached.cache_clear()
        seconds.append(timed(search or rank, record["question"])[1])
        titles = list(dict.fromkeys(rank(record["question"])))
        gold = {title for title, _ in record["supporting_facts"]}
        for depth in DEPTHS:
            recalls[depth].append(len(gold.intersection(titles[:depth])) / len(gold))
    cuts = statistics.quantiles(seconds, n=100)
    shares = "; ".join(
        f"first {depth}: {mean(one, 0, 1).percent()}" for depth, one in recalls.items()
    )
    print(f"{mode}: {shares}; median {cuts[49] * 1e3:.0f} ms, p95 {cuts[94] * 1e3:.0f}", flush=True)
    return recalls


def report_documents(mode, records, documents):
    """Timed as the model's tool call, with its leads and excerpts."""
    search, _ = documents
    return report(mode, records, lambda q: ranked(documents, q), lambda q: search(q, Context(q)))


def main(folder):
    dev, pages = load(folder / "dev_distractor.jsonl.gz"), load(folder / "corpus.jsonl.gz")
    tuning, records = dev[: len(dev) // 2], dev[len(dev) // 2 :]
    if "--dev-pages" in sys.argv:
        titles = {title for record in dev for title, _ in record["context"]}
        pages = [page for page in pages if page["title"] in titles]
    corpus = Path(os.environ["BETHINK_CACHE"], "corpus.jsonl")
    corpus.parent.mkdir(parents=True, exist_ok=True)
    corpus.write_text("\n".join(map(json.dumps, pages)), "utf-8")
    by_words, word_seconds = timed(Documents, corpus, semantic=False)
    fused, vector_seconds = timed(Documents, corpus, semantic=True)
    print(
        f"{len(pages)} pages; indexing: words {word_seconds:.0f} s, vectors {vector_seconds:.0f} s"
    )
    print(f"{len(records)} questions; chance in the first 10: {10 / len(pages):.2%}")
    plain = Retriever(f"{page['title']} {' '.join(page['sentences'])}" for page in pages)
    report("BM25 alone", records, lambda q: [pages[hit.index]["title"] for hit in plain.search(q)])
    before = report_documents("words", records, by_words)
    report("meaning", records, lambda question: nearest(fused, question))
    after = report_documents("both", records, fused)
    for depth in DEPTHS:
        gains = [new - old for old, new in zip(before[depth], after[depth], strict=True)]
        print(f"paired gain of both over words, first {depth}: {mean(gains, -1, 1).percent()}")
    if "--tune" in sys.argv:
        for ranking.SIMILARITY_WEIGHT in (0.5, 1, 2, 4):
            report(f"weight {ranking.SIMILARITY_WEIGHT}", tuning, lambda q: ranked(fused, q))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("BETHINK_CACHE", cache)
        main(Path(sys.argv[1], "hotpotqa"))
