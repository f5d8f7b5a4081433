import json
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from bethink import Agent, Call, Database, SetupError, ToolError
from bethink.testing import ScriptedModel

SHOP = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, passwordHash TEXT, misc TEXT);
CREATE TABLE "order" (id INTEGER PRIMARY KEY, customer_id INT REFERENCES customers(id), total REAL);
CREATE TABLE settings (name TEXT, value TEXT);
CREATE VIEW broken AS SELECT * FROM dropped;
CREATE VIRTUAL TABLE notes USING fts5(body);
INSERT INTO customers VALUES (1, 'Kim', 'hunter2', '$2b$12$abc'), (2, 'Zoë', 'hunter3', NULL),
    (3, 'Two' || char(10) || 'lines', NULL, NULL);
INSERT INTO "order" VALUES (1, 1, 9.5), (2, 1, 20), (3, 2, 1);
INSERT INTO settings VALUES ('smtp_password', 'swordfish'), ('theme', 'dark');
INSERT INTO notes VALUES ('the lamp came broken');
"""
COUNT = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


def create(path, script=SHOP):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return create(tmp_path_factory.mktemp("shop") / "shop #1?.db")


@pytest.fixture(scope="module")
def database(path):
    return Database(path, max_rows=5, memory_mb=50)


@pytest.fixture
def query(database):
    [query] = database
    return query


def test_an_agent_sees_the_schema_and_recovers_from_a_refusal(database, query):
    calls = [
        Call("query", {"sql": sql})
        for sql in ('DELETE FROM "order"', 'SELECT sum(total) AS t FROM "order"')
    ]
    model = ScriptedModel([*calls, "30.5"])
    steps = Agent(model, [database]).run("What is the total?").steps
    refused, answered = (step.observations[0] for step in steps[:2])
    assert refused.error and "read-only" in refused.text
    assert json.loads(answered.text) == {"columns": ["t"], "rows": [[30.5]]}
    assert database.schema in model.prompts[0][0].text
    assert query.effect == "read"


def test_the_schema_has_keys_and_samples_but_no_secrets(database, path):
    schema = database.schema
    assert "name TEXT, -- e.g. 'Kim', 'Zoë', 'Two lines'" in schema
    assert 'CREATE TABLE "order"' in schema and "customer_id INT REFERENCES customers(id)" in schema
    assert "passwordHash TEXT,\n" in schema and "'dark'" in schema
    assert "broken cannot be read: no such table" in schema
    assert [s for s in ("hunter", "$2b", "swordfish", "notes_idx", path.name) if s in schema] == []
    assert "Kim" not in Database(path, samples=False).schema


def test_new_rows_are_queried_and_leave_the_schema_as_it_was(tmp_path):
    before = Database(path := create(tmp_path / "shop.db", "PRAGMA journal_mode = WAL;" + SHOP))
    create(path, "INSERT INTO customers (name) VALUES ('Abe')")
    assert Database(f"sqlite:///{path}").schema == before.schema
    assert next(iter(before))("SELECT count(*) FROM customers")["rows"] == [[4]]


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE customers SET name = ''",
        "WITH x AS (SELECT 1) DELETE FROM customers RETURNING id",
        "INSERT INTO notes(notes) VALUES ('rebuild')",
        "DROP TABLE customers",
        "CREATE TEMP TABLE t (a)",
        "SELECT 1; DELETE FROM customers",
        "ATTACH '{folder}/other.db' AS other",
        "VACUUM INTO '{folder}/copy.db'",
        "PRAGMA query_only = OFF",
        "PRAGMA journal_mode = WAL",
        "PRAGMA page_size = 512",
        "SELECT * FROM pragma_database_list",
        "SELECT load_extension('{folder}/none')",
        "BEGIN EXCLUSIVE",
        "ANALYZE",
        "-- nothing",
    ],
)
def test_all_but_a_query_is_refused(query, path, sql):
    before = path.read_bytes()
    with pytest.raises(ToolError, match="read-only"):
        query(sql.format(folder=path.parent))
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT 'DROP TABLE x; --', NULL, ''; -- DELETE", [["DROP TABLE x; --", None, ""]]),
        ("SELECT body FROM notes WHERE notes MATCH 'lamp'", [["the lamp came broken"]]),
        ("SELECT value FROM json_each('[1, 2]')", [[1], [2]]),
        ("SELECT name FROM pragma_table_info('settings')", [["name"], ["value"]]),
        ("SELECT x'00ff', zeroblob(5000), 1e999", [["x'00ff'", "[5,000 bytes]", "inf"]]),
        ("SELECT CAST(x'61ff' AS TEXT)", [["a\ufffd"]]),
    ],
)
def test_queries_give_their_values(query, sql, rows):
    assert query(sql)["rows"] == rows


def test_a_result_says_what_it_leaves_out(query):
    assert "note" not in query(f"{COUNT} SELECT i FROM n LIMIT 5")
    endless = query(f"{COUNT} SELECT i FROM n")
    assert endless["rows"] == [[1], [2], [3], [4], [5]] and "there are more" in endless["note"]
    long = query("SELECT hex(zeroblob(50000))")
    assert long["rows"] == [["0" * 2000 + "… [100,000 characters]"]] and "truncated" in long["note"]


def test_memory_is_limited(query):
    with pytest.raises(ToolError, match="memory limit of 50 MB"):
        query("SELECT length(randomblob(200000000))")


def test_a_function_that_cannot_be_interrupted_is_stopped_too(path):
    [query] = Database(path, timeout=0.3)
    with pytest.raises(ToolError, match=r"time limit of 0\.3 s"):
        query("SELECT instr(hex(zeroblob(4000000)), hex(zeroblob(2000000)) || '1')")
    assert query("SELECT 1")["rows"] == [[1]]


@pytest.mark.parametrize(
    ("sql", "note"),
    [
        ("SELECT id FROM customers WHERE name = 'kim '", "'kim ' is in customers.name as 'Kim'."),
        ("SELECT count(name) FROM customers WHERE misc IN ('Zoë')", "'Zoë' is in customers.name."),
        ("SELECT id FROM customers WHERE name = 'dark'", "'dark' is in settings.value."),
        ("SELECT id FROM customers WHERE name = 'Kim' AND id = 2", None),
        ("SELECT id FROM customers WHERE name = 'O''Neil'", None),
        ("SELECT id FROM customers WHERE name = 'hunter2'", None),
    ],
)
def test_a_query_that_finds_nothing_is_told_where_its_strings_are(query, sql, note):
    assert query(sql).get("note") == (note and f"The value {note}")


def test_an_unknown_column_is_told_too_unless_samples_are_off(path, query):
    with pytest.raises(ToolError, match=r"The value 'Kim' is in customers\.name\.$"):
        query("SELECT id FROM customers WHERE buyer = 'Kim'")
    [query] = Database(path, samples=False)
    assert "note" not in query("SELECT id FROM customers WHERE name = 'kim'")


def test_errors_name_what_is_near(query):
    with pytest.raises(ToolError, match=r'Similar columns: "order"\.total\. "order" has: id, cus'):
        query('SELECT o.totl FROM "order" o')
    with pytest.raises(ToolError, match=r"Similar tables: customers\."):
        query("SELECT * FROM customer")
    assert 'no column "nmae"' in query('SELECT "nmae" FROM customers')["note"]
    assert "note" not in query("""SELECT "name", '"x"' FROM customers""")


def test_a_large_schema_is_searched(tmp_path):
    script = "".join(f"CREATE TABLE ledger_{n} (id, amount_{n});" for n in range(499))
    script += "CREATE TABLE ShipmentEvents (carrierName); INSERT INTO ShipmentEvents VALUES ('DHL')"
    database = Database(create(tmp_path / "erp.db", f"BEGIN; {script}; COMMIT"), prefix="erp_")
    query, find = database
    assert (query.name, find.name) == ("erp_query", "erp_find_tables")
    assert len(database.schema) < 300 and "500 tables" in database.schema
    assert find("carriers") == "CREATE TABLE ShipmentEvents (\n  carrierName, -- e.g. 'DHL'\n);"
    assert find("ledger_42").startswith("CREATE TABLE ledger_42 (")
    assert find("zebra").startswith("No table matches")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_get_their_own_results(query):
    def is_right(number):
        return query(f"SELECT {number}")["rows"] == [[number]]

    if (child := os.fork()) == 0:
        try:
            os._exit(0 if all(map(is_right, range(100, 150))) else 1)
        finally:
            os._exit(2)
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_right, range(50)))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("missing.db", "no file or folder missing.db"),
        ("notes.txt", "not a database"),
        ("mysql://ada:hunter2@127.0.0.1/shop", "neither"),
        ("host=127.0.0.1 password=hunter2", "neither"),
        ("postgresql://ada:x@hunter2@127.0.0.1/shop", "%40"),
        ("postgresql://ada:hunter2/x@127.0.0.1/shop", "%2F"),
        ("postgresql://ada:hunter2%zz@127.0.0.1/shop", "%25"),
    ],
)
def test_a_wrong_source_is_refused_without_its_password(tmp_path, source, cause):
    (tmp_path / "notes.txt").write_text("Not a database. " * 20)
    with pytest.raises(SetupError, match=cause) as raised:
        Database(source)
    assert "hunter2" not in str(raised.value) and not (tmp_path / "missing.db").exists()
