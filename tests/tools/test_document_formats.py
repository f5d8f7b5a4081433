import datetime
import io
import json
import sys
import tracemalloc
from email.message import EmailMessage

import docx
import openpyxl
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.comments import Comment
from openpyxl.styles import Font
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from bethink import Context, Documents, SetupError


@pytest.fixture
def read(tmp_path):
    """Index one file beside a filler, and give the text of a search."""

    def read(name, content, query, room=4000, **options):
        folder = tmp_path / "docs"
        folder.mkdir(exist_ok=True)
        (folder / "filler.txt").write_text("The mill grinds rye.")
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        read.documents, read.context = Documents(folder, **options), Context(room=room)
        search, read.lookup = read.documents
        read.found = search(query, read.context)
        return read.found.text

    return read


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def pdf(*pages):
    """Each page is (x, y, text, size) items; one with none is a full-page image."""
    kids = " ".join(f"{4 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    image = "q 500 0 0 700 50 50 cm BI /W 1 /H 1 /CS /G /BPC 8 /F /AHx ID 80> EI Q\n"
    for n, items in enumerate(pages):
        stream = "".join(
            image if item == "scan" else "BT /F1 {3} Tf {0} {1} Td ({2}) Tj ET\n".format(*item, 10)
            for item in items
        )
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {5 + 2 * n} 0 R"
            "/Resources<</Font<</F1 3 0 R>>>>>>"
        )
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
    body = "".join(f"{n} 0 obj\n{one}\nendobj\n" for n, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>".encode()


TEXT_FILES = [
    (
        "a.html",
        "<p>Lamp: <s>50</s>40, 10<sup>3</sup>, CO<sub>2</sub>",
        "Lamp: ~~50~~ 40, 10^3, CO₂",
    ),
    ("a.html", 'Lamp <span style="text-decoration:line-through">5</span>4', "Lamp ~~5~~ 4"),
    ("a.html", '<a href="https://example.org/x">Lamp</a>', "[Lamp](https://example.org/x)"),
    ("a.html", "Lamp<ol start=4><li>10<li>20</ol>", "Lamp\n4) 10\n5) 20"),
    ("a.html", "<pre>lamp:\n  on: <b>true</b></pre>", "lamp:\n  on: true"),
    (
        "a.html",
        "<table><tr><th>Lamp<th>Out<tr><td><td>500</table>",
        "| Lamp | Out |\n|-|-|\n|  | 500 |",
    ),
    (
        "a.html",
        "<table><tr><td>A<td>B<tr><td rowspan=2>Lamp<td>1<tr><td>2<tr><td colspan=2>3</table>",
        "| Lamp | 1 |\n| Lamp | 2 |\n| 3 | 3 |",
    ),
    ("a.html", "<b>" * 3000 + "Lamp <script>x()</script>on", "Lamp on"),
    ("a.md", "See [the lamp](https://example.org/x).", "[the lamp](https://example.org/x)"),
    ("a.md", "---\ntitle: Lamp\nstatus: old\n---\nIt is 40.", "status: old\nIt is 40."),
    ("a.md", "Lamp\n```yaml\nprod:\n  debug: no\n```", "prod:\n  debug: no"),
    ("a.md", "- Lamp\n  - bulb\n- Desk", "- Lamp\n  - bulb\n- Desk"),
    ("a.md", "Item | Cost\n--|--\nLamp | a \\| b", "| Item | Cost |\n|-|-|\n| Lamp | a \\| b |"),
    ("a.txt", "Lamp\n    bulb    2\n    shade   10", "Lamp\n    bulb    2\n    shade   10"),
    (
        "a.py",
        "def lamp():\n    if on:\n        return 1\n",
        "def lamp():\n    if on:\n        return 1",
    ),
    ("Makefile", "lamp:\n\techo on", "lamp:\n\techo on"),
    ("a.yaml", "lamp:  # old\n  watts: 010", "lamp:  # old\n  watts: 010"),
    (
        "a.xml",
        '<?xml version="1.0" encoding="UTF-16"?>'
        '<a xmlns="x"><lamp id="7"><w>4</w><n>caf&#233;</n></lamp></a>',
        'a:\n  lamp id="7":\n    w: 4\n    n: café',
    ),
    ("a.xml", "<a>Lamp & shade</a>", "Lamp & shade"),
    (
        "a.json",
        '[{"id": 0, "paid": false, "text": "Lamp broke"}]',
        "id: 0; paid: false. Lamp broke",
    ),
    ("a.json", '{"title": "Lamp", "text": "", "by": "Ada"}', "by: Ada."),
    ("a.csv", "Lamp,Leeds,40\nDesk,Paris,70\n", "Lamp,Leeds,40"),
    ("a.csv", "Desk;2024-01-05\nLamp;2024-02-01\n", "Lamp,2024-02-01"),
    ("a.csv", "Lamp,Leeds\nDesk,Paris\n", "| Lamp | Leeds |\n|-|-|\n| Desk | Paris |"),
    ("a.csv", "Ware,2023,2024\nLamp,,7\nDesk,1,2\n", "Ware: Lamp; 2024: 7."),
    ("a.csv", "Ware,Weight\n,kg\nLamp,4\nDesk,9\n", "Ware: Lamp; Weight (kg): 4."),
    ("a.csv", "Ware,Preis\nLamp,40\n", "Ware: Lamp; Preis: 40."),
]


@pytest.mark.parametrize(("name", "content", "shown"), TEXT_FILES, ids=range(len(TEXT_FILES)))
def test_nothing_is_dropped_or_run_together(read, name, content, shown):
    assert shown in read(name, content, "lamp")


@pytest.mark.parametrize("room", [300, 4000])
def test_a_row_of_a_long_table_is_shown_with_its_header(read, room):
    rows = "".join(f"| part{n} | {n} | {2 * n} |\n" for n in range(200))
    text = read(
        "a.md", f"Stock is low.\n\n| item | cost | price |\n|-|-|-|\n{rows}", "part150", room
    )
    assert "| item | cost | price |\n" in text and "| part150 | 150 | 300 |" in text
    assert len(text) <= room
    looked_up = read.lookup("part199", read.context).text
    assert looked_up == "(1 of 1) item: part199; cost: 199; price: 398."


def test_an_indented_line_is_shown_with_what_encloses_it(read):
    settings = "".join(f"    option{n}: {n}\n" for n in range(300))
    text = read("a.yml", f"dev:\n  a: 1\nprod:\n  web:\n{settings}", "option250", 200)
    assert text.startswith("prod:\n  web:\n") and "\n    option250: 250" in text


def test_the_objects_of_a_large_json_record_are_found_one_by_one(read):
    items = [{"name": f"part{n}", "cost": n} for n in range(100)]
    text = read("a.json", json.dumps({"shop": "Leeds", "stock": items}), "part70")
    assert text == "shop: Leeds; in: stock. name: part70; cost: 70."


def test_notebook(read):
    outputs = [
        {"output_type": "stream", "text": ["on\n"]},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'bulb'"},
    ]
    cells = [
        {"cell_type": "markdown", "source": "Test the lamp."},
        {"cell_type": "code", "source": ["if on:\n", "    show()"], "outputs": outputs},
    ]
    assert read("a.ipynb", json.dumps({"cells": cells}), "lamp") == (
        "Test the lamp.\nif on:\n    show()\n"
        "Output:\non\nOutput:\n<Figure>\nOutput:\nKeyError: 'bulb'"
    )


def test_word(read):
    document = docx.Document()
    document.add_heading("Lamp prices", 0)
    paragraph = document.add_paragraph("Now ")
    paragraph.add_run("50").font.strike = True
    document.add_comment(paragraph.add_run("40 per m"), "Too dear", "Ada")
    paragraph.add_run(" or 10")
    paragraph.add_run("3").font.superscript = True
    table = document.add_table(2, 2)
    for (row, column), text in {(0, 0): "Debit", (0, 1): "Credit", (1, 1): "500"}.items():
        table.cell(row, column).text = text
    document.sections[0].header.paragraphs[0].text = "Draft\t2"
    text = read("a.docx", saved(document), "lamp")
    for shown in ("~~50~~ 40 per m", "10^3", "Debit | Credit", "|  | 500 |", "Too dear", "Draft 2"):
        assert shown in text
    assert read.found.sources[0].title == "Lamp prices"


def test_word_paragraphs_have_the_numbers_that_word_shows(read):
    document = docx.Document()
    rules = document.part.numbering_part.element
    formats = [("decimal", "%1."), ("decimal", "%1.%2."), ("lowerRoman", "(%3)")]
    levels = "".join(
        f'<w:lvl w:ilvl="{n}"><w:start w:val="{1 if n else 4}"/><w:numFmt w:val="{kind}"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for n, (kind, text) in enumerate(formats)
    )
    rules.insert(
        0, parse_xml(f'<w:abstractNum {nsdecls("w")} w:abstractNumId="90">{levels}</w:abstractNum>')
    )
    clauses, annex = rules.add_num(90), rules.add_num(90)
    annex.add_lvlOverride(0).add_startOverride(1)
    for numbering, level in [
        *((clauses, n) for n in (0, 1, 1, 2, 2, 0, 1)),
        (annex, 0),
        (annex, 0),
    ]:
        properties = document.add_paragraph("Lamp")._p.get_or_add_pPr().get_or_add_numPr()
        properties.get_or_add_numId().val = numbering.numId
        properties.get_or_add_ilvl().val = level
    for style in ("List Number", "List Bullet", "List Number"):
        document.add_paragraph("Lamp", style)
    labels = read("a.docx", saved(document), "lamp").replace("Lamp", "").split()
    assert labels == ["4)", "4.1", "4.2", "(i)", "(ii)", "5)", "5.1", "1)", "2)", "1)", "-", "2)"]


def test_excel(read):
    book = openpyxl.Workbook()
    book.active.append(["Nothing", "here"])
    sheet = book.create_sheet("Stock")
    sheet.append(["Stock in May"])
    sheet.append(["room", "item", "old", "new", "gap", "tax", "code", "since", "total"])
    sheet.append(["Hall", "Desk", 1, 2])
    sheet.append([None, "Lamp", 50, 0.1 + 0.2, None, 0.07, 42, datetime.date(2024, 2, 1), "=D4*2"])
    sheet.merge_cells("A3:A4")
    sheet["C4"].font = Font(strike=True)
    sheet["D4"].comment = Comment("Agreed", "Ada")
    for cell, pattern in {"D4": "[$€-407] 0.00", "F4": "0%", "G4": "00000"}.items():
        sheet[cell].number_format = pattern
    sheet["XFD1048576"].font = Font(bold=True)
    assert read("a.xlsx", saved(book), "lamp") == (
        "Sheet Stock. room: Hall; item: Lamp; old: ~~50~~; new: 0.3 € (comment: Agreed); tax: 7%; "
        "code: 00042; since: 2024-02-01; total: =D4*2."
    )
    assert read.found.sources[0].location == "a.xlsx, sheet Stock, row 4"


def test_powerpoint(read):
    deck = pptx.Presentation()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Lamp sales"
    box = slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9)
    for text, style in (("50", {"strike": "sngStrike"}), ("10", {}), ("3", {"baseline": "30000"})):
        run = box.text_frame.paragraphs[0].add_run()
        run.text = text
        run._r.get_or_add_rPr().attrib.update(style)
    run = box.text_frame.add_paragraph().add_run()
    run.text, run.hyperlink.address = "shop", "https://example.org"
    table = slide.shapes.add_table(2, 2, 0, 0, 9, 9).table
    table.cell(0, 0).text, table.cell(0, 1).text, table.cell(1, 1).text = "In", "Out", "5"
    data = CategoryChartData()
    data.categories = ["May", "June"]
    data.add_series("Sold", (3, 4.5))
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, data)
    slide.notes_slide.notes_text_frame.text = "Speak slowly."
    assert read("a.pptx", saved(deck), "lamp") == (
        "Lamp sales\n~~50~~ 10^3\n[shop](https://example.org)\n| In | Out |\n|-|-|\n|  | 5 |\n"
        "Chart: Sold; May: 3; June: 4.5. Notes: Speak slowly."
    )
    assert read.found.sources[0].location == "a.pptx, slide 1"


def test_email(read):
    mail, forwarded = EmailMessage(), EmailMessage()
    mail["Subject"], mail["From"] = "Lamp für Zoë", "ada@example.org"
    mail.set_content("Prix: 40 €", charset="iso-8859-15", cte="quoted-printable")
    mail.add_alternative("<p>Prix: <s>50</s>40 €</p>", subtype="html", charset="iso-8859-15")
    mail.add_attachment("item,cost\nshade,7\n", subtype="csv", filename="parts.csv")
    mail.add_attachment("password hunter2", filename="credentials.txt")
    mail.add_attachment(b"PK", "application", "zip", filename="old.zip")
    forwarded["From"] = "bob@example.org"
    forwarded.set_content("Send it back.")
    mail.add_attachment(forwarded)
    text = read("a.eml", bytes(mail), "lamp")
    assert text.startswith("Subject: Lamp für Zoë; From: ada@example.org. Prix: ~~50~~ 40 €\n")
    assert "From: bob@example.org. Send it back." in text
    assert "attachment old.zip: it is of a kind" in read.documents.skipped["a.eml"]
    assert "item: shade; cost: 7." in read("a.eml", bytes(mail), "shade")
    assert read("a.eml", bytes(mail), "hunter2").startswith("Nothing matches")


COLUMNS = [
    ["The north pump must never be run", "while the valve is closed."],
    ["The south pump may be run", "at any time of the day."],
    ["The east pump has been removed", "and will not be replaced."],
]


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("by_row", [False, True])
def test_pdf_columns_are_read_one_after_another(read, count, by_row):
    columns = COLUMNS[:count]
    items = [
        (30 + 190 * x, 700 - 12 * y, line)
        for x, c in enumerate(columns)
        for y, line in enumerate(c)
    ]
    items = sorted(items, key=lambda item: -item[1]) if by_row else items
    heading = (
        "A manual for the pumps of the lower field, with the rules for running each one of them."
    )
    text = read("a.pdf", pdf([(30, 730, heading), *items]), "north pump")
    assert text.endswith(" ".join([heading, *(line for column in columns for line in column)]))


def test_a_pdf_keeps_its_table_rows_and_superscripts(read):
    rows = [
        ("Lamp with a green shade", "Sold out until the spring."),
        ("Desk with two drawers", "Ready to be sent today."),
    ]
    cells = [
        (50 + 250 * x, 700 - 12 * y, cell)
        for y, row in enumerate(rows)
        for x, cell in enumerate(row)
    ]
    text = read("a.pdf", pdf([*cells, (50, 600, "10"), (61.2, 604, "3", 6)]), "lamp")
    assert text.endswith("".join(f"| {left} | {right} |\n" for left, right in rows) + "10^3")


def test_scanned_pages_are_named_to_the_user_and_the_model(read, tmp_path, caplog):
    text = read("a.pdf", pdf([(50, 700, "Lease")], ["scan"], [], ["scan", (50, 20, "4")]), "lease")
    why = "was read only in part (page 2, page 4: a scan needs OCR first)"
    assert text.endswith(f"Lease\n[a.pdf {why}]") and why in caplog.text
    assert Documents(tmp_path / "docs").skipped == {"a.pdf": why}


@pytest.mark.parametrize("kind", ["docx", "xlsx", "pptx", "ipynb", "pdf"])
def test_a_damaged_file_is_named(read, kind):
    assert "rye" in read(f"a.{kind}", saved(docx.Document())[:900] if "x" in kind else "[]", "mill")
    assert read.documents.skipped[f"a.{kind}"].startswith("cannot be opened as")


def test_a_missing_extra_is_named(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "mammoth", None)
    read("a.docx", "", "lamp")
    assert "needs the 'documents' extra" in read.documents.skipped["a.docx"]


def test_a_guessed_encoding_is_reported_and_a_given_one_is_used(read, caplog):
    content = "Lamp: šaltą žiemą".encode("cp1257")
    read("a.txt", content, "lamp")
    assert "a.txt is not Unicode" in caplog.text
    assert read("a.txt", content, "lamp", encoding="cp1257").endswith("šaltą žiemą")
    assert read("b.txt", "Café crème", "cafe", encoding="cp1257").endswith("Café crème")
    with pytest.raises(SetupError, match="no text encoding"):
        read("a.txt", content, "lamp", encoding="runes")


def test_a_small_file_reserves_little_memory(read):
    read("a.txt", "Lamp", "lamp")  # imports and caches
    tracemalloc.start()
    try:
        assert "Desk" in read("b.txt", "Desk", "desk")
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()
