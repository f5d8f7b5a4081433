"""The shop's products, in a full-text index. The official file has over a million, in 5 GB."""

import gzip
import json
import re
import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

from bethink.core import words
from bethink.core.errors import SetupError
from bethink.core.files import replacing
from bethink.core.messages import Json, digest
from bethink.core.settings import cache_folder, missing_extra
from bethink.evals.records import read_records

_FOUND = 50
_UNPRICED = 100.0  # dollars, as the official shop has it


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
    def __init__(self, path: Path) -> None:
        try:
            about = path.stat()
        except OSError as error:
            raise SetupError(f"{path} cannot be read: {error.strerror}") from None
        version = digest(str(path.absolute()), about.st_size, about.st_mtime_ns)
        index = cache_folder() / "webshop" / f"{version}.db"
        if not index.exists():
            _build(path, index)
        self._db, self._lock = sqlite3.connect(index, check_same_thread=False), threading.Lock()

    def get(self, asin: str) -> Product | None:
        return next(iter(self._products("SELECT data FROM products WHERE asin = ?", asin)), None)

    def search(self, text: str) -> list[Product]:
        if not (terms := list(dict.fromkeys(words.terms(text[:1000])))):
            return []
        return self._products(
            "SELECT data FROM words JOIN products ON products.rowid = words.rowid "
            f"WHERE words MATCH ? ORDER BY rank LIMIT {_FOUND}",
            " OR ".join(f'"{term}"' for term in terms),
        )

    def _products(self, query: str, value: str) -> list[Product]:
        with self._lock:
            return [Product(**json.loads(data)) for (data,) in self._db.execute(query, [value])]


def _build(path: Path, index: Path) -> None:
    index.parent.mkdir(parents=True, exist_ok=True)
    with replacing(index) as scratch, closing(sqlite3.connect(scratch)) as db, db:
        db.execute("CREATE TABLE products (asin TEXT UNIQUE, data TEXT)")
        db.execute("CREATE VIRTUAL TABLE words USING fts5(text, content='')")
        for number, record in enumerate(_records(path), 1):
            _add(db, _product(record, f"{path}: record {number}"))


def _add(db: sqlite3.Connection, product: Product) -> None:
    row = product.asin, json.dumps(asdict(product))
    if (added := db.execute("INSERT OR IGNORE INTO products VALUES (?, ?)", row)).rowcount:
        choices = (value for values in product.options.values() for value in values)
        text = " ".join([product.name, product.description, *product.features[:1], *choices])
        terms = " ".join(words.terms(text))
        db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", [added.lastrowid, terms])


def _records(path: Path) -> Iterator[Json]:
    if ".jsonl" in path.suffixes:
        yield from read_records(path)
        return
    try:
        import ijson
    except ImportError as error:
        raise missing_extra("webshop", "WebShop's official files") from error
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield from ijson.items(file, "item")
    except ijson.JSONError as error:
        raise SetupError(f"{path} is not JSON: {error}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SetupError(f"{path} cannot be read: {error}") from None


def _product(record: Json, place: str) -> Product:
    try:
        prices = re.findall(r"\$([\d,]+(?:\.\d+)?)", record.get("pricing") or "")[:2]
        features = record.get("small_description") or []
        return Product(
            record["asin"].strip(),
            record["name"].strip(),
            [float(price.replace(",", "")) for price in prices] or [_UNPRICED],
            _options(record.get("customization_options") or record.get("options") or {}),
            record.get("full_description") or "",
            features if isinstance(features, list) else [features],
            (record.get("query") or "").lower().strip(),
            record.get("product_category") or "",
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise SetupError(f"{place} is not a product, with an asin and a name") from None


def _options(given: dict[str, Json]) -> dict[str, list[str]]:
    def plain(choice: Json) -> str:
        text: str = choice["value"] if isinstance(choice, dict) else choice
        return text.strip().replace("/", " | ").lower()

    return {name.lower(): list(map(plain, choices)) for name, choices in given.items() if choices}
