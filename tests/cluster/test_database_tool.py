"""`Database` on a real PostgreSQL server, as a superuser and as an ordinary role."""

import psycopg
import pytest

from bethink import Agent, Call, Database, SetupError, ToolError
from bethink.testing import ScriptedModel

SHOP = """
CREATE TABLE customers (id serial PRIMARY KEY, name text, api_key text);
COMMENT ON COLUMN customers.name IS 'as on the invoice';
CREATE SCHEMA sales;
CREATE TABLE sales."Orders" (customer_id int REFERENCES customers, total numeric(10, 2));
CREATE TABLE salaries (amount int);
INSERT INTO customers (name, api_key) VALUES ('Kim', 'swordfish'), ('Zoë', NULL);
INSERT INTO sales."Orders" VALUES (1, 9.50), (2, 0.10);
CREATE VIEW innocent AS SELECT pg_read_file('PG_VERSION') AS text;
CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM salaries RETURNING 1';
CREATE FUNCTION mislabelled() RETURNS int STABLE LANGUAGE sql AS 'SELECT wipe()';
CREATE ROLE clerk LOGIN; GRANT SELECT (id, name) ON customers TO clerk;
"""


@pytest.fixture(scope="module")
def url(postgres):
    with psycopg.connect(url := postgres.new_store()) as connection:
        connection.execute(SHOP)
    return url


@pytest.fixture(scope="module")
def database(url):
    return Database(url, max_rows=3)


@pytest.fixture
def query(database):
    [query] = database
    return query


def test_the_schema_shows_what_the_role_may_read(database, url):
    assert "name text, -- as on the invoice; e.g. 'Kim', 'Zoë'" in database.schema
    assert 'CREATE TABLE sales."Orders"' in database.schema
    assert "customer_id integer REFERENCES customers(id)" in database.schema
    assert "api_key text,\n" in database.schema and "swordfish" not in database.schema
    clerk = Database(url.replace("://ada", "+psycopg://clerk")).schema
    assert "'Kim'" in clerk and "api_key" not in clerk and "salaries" not in clerk


def test_a_query_that_finds_nothing_is_told_where_its_strings_are(query):
    note = query("SELECT id FROM customers WHERE name = 'kim'")["note"]
    assert note == "The value 'kim' is in customers.name as 'Kim'."


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ('SELECT sum(total) FROM sales."Orders"; -- all', [[9.6]]),
        ("SELECT name FROM customers WHERE name LIKE '%ë' -- one", [["Zoë"]]),
        ("SELECT 'infinity'::date, true, NULL, '', 'a;'", [["infinity", True, None, "", "a;"]]),
        ("VALUES (1.23456789012345678901, 10::numeric)", [["1.23456789012345678901", 10]]),
        ("WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n) TABLE n", [[1], [2], [3]]),
        ("WITH a AS MATERIALIZED (SELECT now()) SELECT count(*) FROM a, a b", [[1]]),
    ],
)
def test_queries_give_their_values(query, sql, rows):
    assert query(sql)["rows"] == rows


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM customers",
        "WITH gone AS (DELETE FROM customers RETURNING 1) SELECT * FROM gone",
        "SELECT 1; COMMIT; DROP TABLE salaries",
        "SELECT 1) SELECT (1",
        "SELECT * INTO stolen FROM customers",
        "SELECT * FROM customers FOR UPDATE",
        "SET transaction_read_only = off",
        "COPY customers TO 'copy.txt'",
        "DO 'BEGIN END'",
        "EXPLAIN ANALYZE DELETE FROM customers",
        "SELECT nextval('customers_id_seq')",
        "SELECT set_config('statement_timeout', '0', false)",
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT * FROM pg_ls_dir('.')",
        "SELECT * FROM innocent",
        "SELECT lo_export(lo_from_bytea(0, 'x'), 'export.txt')",
        "SELECT 1 LIMIT (SELECT count(pg_reload_conf()))",
        "VALUES (1), (length(pg_read_file('PG_VERSION')))",
        "WITH a AS (SELECT pg_advisory_lock(1)) SELECT 1 FROM a",
        "SELECT query_to_xml('SELECT pg_reload_conf()', true, true, '')",
        """SELECT U&"pg_read_fil\\0065"('PG_VERSION')""",
        "SELECT mislabelled()",
    ],
)
def test_all_but_a_query_is_refused_even_to_a_superuser(query, sql):
    with pytest.raises(ToolError, match="read-only"):
        query(sql)


def test_other_sessions_cannot_be_ended(query, url):
    with psycopg.connect(url) as other:
        with pytest.raises(ToolError, match="VOLATILE"):
            query(f"SELECT pg_terminate_backend({other.info.backend_pid})")
        assert other.execute("SELECT 1").fetchone() == (1,)


def test_the_server_stops_a_slow_query(url):
    [query] = Database(url, timeout=0.5, samples=False)
    with pytest.raises(ToolError, match="time limit"):
        query("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n")
    active = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'FETCH%'"
    assert query(active)["rows"] == [[1]]  # itself


def test_errors_name_what_is_near(query):
    with pytest.raises(ToolError, match=r"Similar columns: customers\.name"):
        query("SELECT c.nmae FROM customers c")
    with pytest.raises(ToolError, match=r'Similar tables: sales\."Orders"'):
        query("SELECT * FROM orders")


def test_the_password_is_in_no_message_and_not_stored(database, url, tmp_path):
    with pytest.raises(SetupError, match="does not exist") as raised:
        Database(url + "_missing")
    calls = [Call("query", {"sql": sql}) for sql in ("SELECT 1", "SELEKT")]
    model = ScriptedModel([calls, "1"])
    Agent(model, [database], store=tmp_path / "own.db").run("One?")
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("own.db*") if file.is_file())
    assert b"SELEKT" in stored
    assert "hunter2" not in f"{raised.value} {model.prompts} {stored} {[*database]}"
