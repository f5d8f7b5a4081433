import datetime
import gzip

import duckdb
import openpyxl
import pytest

from bethink import Database, SetupError, ToolError
from bethink.tools.database.duckdb import DuckDB
from bethink.tools.database.engine import Limits
from bethink.tools.database.importing import Options
from bethink.tools.database.schema import describe

LIMITS = Limits(10, 100, 2**30)
CLEAN = "name,zip,day,amount\nZoë,01234,2024-01-15,1234.50\nKim,90210,2024-02-03,-7.25\n"
ROWS = [["Zoë", "01234", "2024-01-15", 1234.5], ["Kim", "90210", "2024-02-03", -7.25]]


@pytest.fixture
def read(tmp_path):
    """A file's first table and what is said of it, without a worker process."""

    def read(content, name="raw.csv", decimal=None, day_first=None):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        engine = DuckDB(tmp_path / name, Options(None, decimal, day_first), tmp_path / "cache")
        catalog = engine.catalog(LIMITS)
        result = catalog.tables and engine.query(f"FROM {catalog.tables[0].name}", LIMITS)
        return result, "\n".join([*map(describe, catalog.tables), *catalog.warnings])

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "sep=;\nname;zip;day;amount\nZoë;01234;15.01.2024;1.234,50 €\nKim;90210;03.02.2024;-7,25 €",
        'name,zip,day,amount\nZoë,01234,1/15/2024,"$1,234.50"\nKim,90210,2/3/2024,($7.25)\n',
        f"Sales,,,\nBy,Kim,Lee,\n,,,\n{CLEAN}Total,,,1227.25\n\nAll prices are net,,,\n",
        CLEAN.replace("Kim", "\nname,zip,day,amount\nKim").replace("\n", ",\n"),
    ],
    ids=["utf-16", "german", "american", "report", "joined"],
)
def test_a_file_is_read_as_people_save_it(read, content):
    result, said = read(content)
    assert (result.columns, result.rows) == (["name", "zip", "day", "amount"], ROWS)
    assert "day DATE" in said


def test_only_values_that_are_all_numbers_or_dates_are_converted(read):
    result, said = read(
        "id,phone,money,n,guess,at,share,version,country\n"
        "12345678901234567890,+4930123456,$5,n/a,1,2024-01-01T01:00+02:00,15%,1.2.10,NA\n"
        '2,+4930123457,€5,"1,200",about 2,2024-01-01T00:00:00Z,2.5%,1.3.11,DE\n'
    )
    assert result.rows == [
        ["12345678901234567890", "+4930123456", "$5", None, "1", "2023-12-31 23:00:00", 15,
         "1.2.10", "NA"],
        ["2", "+4930123457", "€5", 1200, "about 2", "2024-01-01 00:00:00", 2.5, "1.3.11", "DE"],
    ]  # fmt: skip
    assert "since 'about 2' is not a number" in said and "-- in %" in said


def test_ambiguous_values_stay_text_until_an_option_or_another_column_decides(read):
    result, said = read(content := "day;amount\n01/02/2024;1.234\n")
    assert result.rows == [["01/02/2024", "1.234"]]
    assert "ambiguous: pass day_first=" in said and "ambiguous: pass decimal=" in said
    assert read(content, decimal=",", day_first=True)[0].rows == [["2024-02-01", 1234]]
    result, _ = read("day;due;amount;tax\n01/02/2024;01/31/2024;1.234;0.5\n")
    assert result.rows == [["2024-01-02", "2024-01-31", 1.234, 0.5]]


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("Kim,5\nLee,2000\n", ["column1", "column2"], [["Kim", 5], ["Lee", 2000]]),
        ("city,2023,2024-01\nRome,5,6\n", ["city", "2023", "2024-01"], [["Rome", 5, 6]]),
        (",a,A\n0,x,y\n", ["column1", "a", "A_2"], [[0, "x", "y"]]),
        ("price\n1,5\n2,25\n", ["price"], [[1.5], [2.25]]),
        ("name\nKim\nLee, Ann\n", ["name"], [["Kim"], ["Lee, Ann"]]),
        ("who,mass\n,kg\nKim,5\n", ["who", "mass kg"], [["Kim", 5]]),
        ("who,Sales,\n,Q1,Q2\nKim,5,6\n", ["who", "Sales Q1", "Sales Q2"], [["Kim", 5, 6]]),
        ("who,n\nkim,tbd\nlee,5\n", ["who", "n"], [["kim", "tbd"], ["lee", "5"]]),
        ("firm,n\nBP,5\nTotal,7\n", ["firm", "n"], [["BP", 5], ["Total", 7]]),
    ],
)
def test_the_header_and_the_rows_are_told_apart(read, content, columns, rows):
    result, _ = read(content)
    assert (result.columns, result.rows) == (columns, rows)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", 'a,b\n1,"x\n2,y\n', "quote at line 2"),
        ("a.csv", "name,n\nKim,1\nLee, Ann,2\n", "more cells in row 3"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "not an .xlsx workbook"),
        ("a.parquet", "no", "cannot be read"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(read, name, content, cause):
    result, said = read(content, name)
    assert not result and said.startswith(f"{name} is left out") and cause in said


def test_a_workbook_has_a_table_for_each_visible_sheet(read):
    book = openpyxl.Workbook()
    sheet, draft, hidden = book.active, book.create_sheet("Draft"), book.create_sheet("Hidden")
    for row in (
        ["Sales"],
        ["region", "zip", "day", "rate"],
        ["North", 1234, datetime.date(2024, 1, 2), 1.234],
        [None, 90210, datetime.date(2024, 2, 1), 2],
    ):
        sheet.append(row)
    sheet["B3"].number_format = "00000"
    sheet.merge_cells("A3:A4")
    draft["A1"], draft["A2"], hidden["A1"], hidden.sheet_state = "sum", "=1+1", "x", "hidden"
    book.save("Q1 sales.xlsx")
    result, said = read(None, "Q1 sales.xlsx")
    assert result.rows == [
        ["North", "01234", "2024-01-02", 1.234],
        ["North", "90210", "2024-02-01", 2],
    ]
    assert "TABLE q1_sales_sheet" in said and "idden" not in said
    assert "sheet Draft is left out: it has a formula in A2 with no saved result" in said


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("files")
    (folder := root / "data [1]" / "2024").mkdir(parents=True)
    (folder / "it's.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    duckdb.connect().execute(
        f"COPY (SELECT '01234' AS zip, [1] AS tags) TO '{folder}/../zips.parquet'"
    )
    for path in root / "outside.csv", folder / "credentials.csv":
        path.write_text("word\nswordfish\n")
    (folder / "link.csv").symlink_to(root / "outside.csv")
    (folder / "up").symlink_to(root)
    return folder.parent


@pytest.fixture(scope="module")
def query(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BETHINK_CACHE", str(folder.parent / "cache"))
        [query] = Database(folder, memory_mb=100)
    return query


def test_a_folders_own_files_are_its_tables(query):
    assert query("SHOW TABLES")["rows"] == [["2024_it_s"], ["zips"]]
    assert query('SELECT name, tags FROM "2024_it_s" JOIN zips USING (zip);')["rows"] == [
        ["Zoë", [1]]
    ]
    with pytest.raises(ToolError, match=r"Similar columns: zips\.tags"):
        query("SELECT tag FROM zips")


@pytest.mark.parametrize(
    "sql",
    [
        "FROM '{root}/outside.csv'",
        "FROM read_text('{root}/outside.csv')",
        "FROM glob('{root}/*')",
        "FROM query('FROM read_csv(''{root}/outside.csv'')')",
        "COPY zips TO '{root}/copy.csv'",
        "ATTACH '{root}/new.duckdb'",
        "SET enable_external_access = true",
        "LOAD '{root}/none.duckdb_extension'",
        "CREATE TEMP TABLE zips (a INT)",
        "SELECT 1; DROP TABLE zips",
        "EXPLAIN ANALYZE DELETE FROM zips",
    ],
)
def test_a_query_reaches_no_file_and_changes_nothing(query, folder, sql):
    with pytest.raises(ToolError, match=r"read-only|cannot open files"):
        query(sql.format(root=folder.parent))
    assert {path.name for path in folder.parent.iterdir()} == {folder.name, "cache", "outside.csv"}


def test_memory_that_duckdb_does_not_count_is_limited_too(query):
    with pytest.raises(ToolError, match="memory"):
        query("SELECT length(repeat(zip, 400000000)) FROM zips")


def test_a_changed_file_is_read_again(tmp_path):
    (path := tmp_path / "n.csv").write_text("n\n1\n")
    [query] = Database(path)
    path.write_text("n\n2\n")
    assert query("FROM n")["rows"] == [[2]]
    assert len(list(tmp_path.rglob("*.duckdb"))) == 1
    path.write_text("")
    with pytest.raises(ToolError, match=r"n\.csv is left out: it is empty"):
        query("FROM n")
    with pytest.raises(SetupError, match=r"no table.*n\.csv is left out: it is empty"):
        Database(path)


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ("a,1\nb,2\nSubtotal,3\nc,4\nSubtotal,4\nTotal,7", "a b c"),
        ("a,1\nb,2\nNorth Total,3\nc,4\nd,5\nSouth Total,9\nGrand Total,12", "a b c d"),
        ("a,1\nb,2\nTotal North,3\nc,4\nd,5\nTotal South,9", "a b c d"),
        ("a,1\nTotal,1\nb,4\nSubtotal,9\nc,2", "a Total b Subtotal c"),
    ],
)
def test_subtotals_are_left_out_so_that_sums_are_right(read, rows, kept):
    result, said = read(f"name,amount\n{rows}\n")
    assert [name for name, _ in result.rows] == kept.split()
    assert ("subtotals are left out" in said) == ("Total" not in kept)


def test_a_query_that_finds_nothing_is_told_where_its_strings_are(tmp_path):
    (tmp_path / "sales.csv").write_text(CLEAN)
    [query] = Database(tmp_path / "sales.csv")
    note = query("SELECT sum(amount) FROM sales WHERE name = 'zoë'")["note"]
    assert note == "The value 'zoë' is in sales.name as 'Zoë'."
