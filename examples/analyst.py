"""An agent that answers from a spreadsheet and a database, with a plot.

    pip install matplotlib openpyxl pandas
    python examples/analyst.py

It needs bubblewrap, uses the model in BETHINK_MODEL, and saves its work in ./analysis.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import openpyxl

import bethink

ORDERS = [("North", 700), ("North", 550), ("South", 300), ("South", 420), ("West", 910)]
TARGETS = [("Region", "Target"), ("North", 1200), ("South", 1000), ("West", 950)]


def make_data(folder: Path) -> tuple[Path, Path]:
    database, spreadsheet = folder / "shop.sqlite", folder / "targets.xlsx"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("CREATE TABLE orders (region TEXT, amount INTEGER)")
        connection.executemany("INSERT INTO orders VALUES (?, ?)", ORDERS)
    workbook = openpyxl.Workbook()
    for row in TARGETS:
        workbook.active.append(row)
    workbook.save(spreadsheet)
    return database, spreadsheet


def analyse(database: Path, spreadsheet: Path, output: Path) -> bethink.Result:
    agent = bethink.Agent(
        tools=[bethink.Database(database), bethink.Sandbox(output, inputs=[spreadsheet])],
        instructions="Sales are in the database, and targets in the spreadsheet. Save each plot.",
    )
    return agent.run("Which region is furthest below its target, and by how much? Plot them all.")


if __name__ == "__main__":
    (output := Path("analysis")).mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        result = analyse(*make_data(Path(folder)), output)
    result.raise_for_status()
    print(result.answer, *result.files, sep="\n")
