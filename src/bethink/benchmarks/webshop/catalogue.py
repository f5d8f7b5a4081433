"""The shop's products, in a full-text index. The official file has over a million, in 5 GB."""

import gzip
import json
import re
import sqlite3
import threading
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import snowballstemmer

from bethink import SetupError
from bethink.benchmarks.files import cached, fingerprint
from bethink.evals import read_records

NEEDS_EXTRA = "WebShop's official data needs the 'webshop' extra: pip install '.[webshop]'"
_STOP_WORDS = re.compile(
    "a|about|also|an|and|are|as|at|be|been|both|but|by|can|did|do|does|for|from|had|has|have|he|"
    "her|him|his|how|i|if|in|into|is|it|its|me|my|of|on|or|s|she|that|the|their|them|there|these|"
    "they|this|to|was|we|were|what|when|where|which|who|whom|whose|why|will|with|would|you|your"
)
_MAX_RESULTS = 50
_DEFAULT_PRICE = 100.0  # dollars, as the official shop has it


@dataclass(frozen=True)
class Product:
    asin: str
    name: str
    prices: list[float]
    """One, or the two ends of a range."""
    options: dict[str, list[str]]
    description: str
    features: list[str]
    query: str
    """The search that it was first found by."""
    category: str


class Catalogue:
    def __init__(self, path: Path, cache: Path) -> None:
        try:
            about = path.stat()
        except OSError as error:
            raise SetupError(f"{path} cannot be read: {error.strerror}") from None
        version = fingerprint(str(path.absolute()), about.st_size, about.st_mtime_ns)
        index = cached(cache / "webshop" / f"{version}.db", lambda file: _build(path, file))
        self._db, self._lock = sqlite3.connect(index, check_same_thread=False), threading.Lock()

    def get(self, asin: str) -> Product | None:
        return next(iter(self._products("SELECT data FROM products WHERE asin = ?", asin)), None)

    def search(self, text: str) -> list[Product]:
        if not (terms := list(dict.fromkeys(_terms(text[:1000])))):
            return []
        return self._products(
            "SELECT data FROM words JOIN products ON products.rowid = words.rowid "
            f"WHERE words MATCH ? ORDER BY rank LIMIT {_MAX_RESULTS}",
            " OR ".join(f'"{term}"' for term in terms),
        )

    def _products(self, query: str, value: str) -> list[Product]:
        with self._lock:
            return [Product(**json.loads(data)) for (data,) in self._db.execute(query, [value])]


def _terms(text: str) -> list[str]:
    """The shop's own tokenizer, so that its scores do not change with the library's search."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text))
    return [term for word in words if (term := _stem(word))]


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    word = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", word.casefold())))
    return "" if _STOP_WORDS.fullmatch(word) else snowballstemmer.stemmer("english").stemWord(word)


def _build(path: Path, index: Path) -> None:
    with closing(sqlite3.connect(index)) as db, db:
        db.execute("CREATE TABLE products (asin TEXT UNIQUE, data TEXT)")
        db.execute("CREATE VIRTUAL TABLE words USING fts5(text, content='')")
        for number, record in enumerate(_records(path), 1):
            _add(db, _product(record, f"{path}: record {number}"))


def _add(db: sqlite3.Connection, product: Product) -> None:
    row = product.asin, json.dumps(asdict(product))
    if (added := db.execute("INSERT OR IGNORE INTO products VALUES (?, ?)", row)).rowcount:
        choices = (value for values in product.options.values() for value in values)
        text = " ".join([product.name, product.description, *product.features[:1], *choices])
        terms = " ".join(_terms(text))
        db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", [added.lastrowid, terms])


def _records(path: Path) -> Iterator[Any]:
    if ".jsonl" in path.suffixes:
        yield from read_records(path)
        return
    try:
        import ijson
    except ImportError as error:
        raise SetupError(NEEDS_EXTRA) from error
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield from ijson.items(file, "item")
    except ijson.JSONError as error:
        raise SetupError(f"{path} is not JSON: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SetupError(f"{path} cannot be read: {error}") from None


def _product(record: Any, place: str) -> Product:
    try:
        prices = re.findall(r"\$([\d,]+(?:\.\d+)?)", record.get("pricing") or "")[:2]
        features = record.get("small_description") or []
        return Product(
            record["asin"].strip(),
            record["name"].strip(),
            [float(price.replace(",", "")) for price in prices] or [_DEFAULT_PRICE],
            _options(record.get("customization_options") or record.get("options") or {}),
            record.get("full_description") or "",
            features if isinstance(features, list) else [features],
            (record.get("query") or "").lower().strip(),
            record.get("product_category") or "",
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise SetupError(f"{place} is not a product, with an asin and a name") from None


def _options(given: dict[str, Any]) -> dict[str, list[str]]:
    def plain(choice: Any) -> str:
        text: str = choice["value"] if isinstance(choice, dict) else choice
        return text.strip().replace("/", " | ").lower()

    return {name.lower(): list(map(plain, choices)) for name, choices in given.items() if choices}
