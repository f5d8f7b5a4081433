import gzip
import json

import pytest

from bethink import Agent, Call, Context, Documents, SetupError
from bethink.retrieval import default_embedder
from bethink.testing import ScriptedModel
from languages import QUERIES, TEXTS

FACT = "Zoë’s café on the quay sells crème brûlée for £4."


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "docs"
    folder.mkdir()
    (folder / "ferry.md").write_text(
        "# Kestrel Ferry\n\nThe Kestrel Ferry was built by Brandt Yard. The fare is 3 crowns. "
        "A dog's fare is 1 crown."
    )
    (folder / "yard.txt").write_text("Brandt Yard was founded in Oster in 1902.")
    (folder / "mill.txt").write_text("The mill grinds rye.")
    return folder


def search(documents, query, task=""):
    return next(iter(documents))(query, Context(task, room=650))


def pdf(text):
    stream = f"BT /F1 12 Tf 20 50 Td ({text}) Tj ET"
    return (
        "%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        "2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        "3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 400 99]/Contents 4 0 R/Resources"
        "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>>>endobj\n"
        f"4 0 obj<</Length {len(stream)}>>stream\n{stream}\nendstream endobj\n"
        "trailer<</Root 1 0 R>>"
    ).encode()


RECORD = json.dumps({"title": "Quay", "sentences": [FACT]})
FILES = {
    **{f"{code}.txt": FACT.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "page.html": f"<title>Quay</title><script>quay()</script><p>{FACT}".encode(),
    **{
        f"{label}.html": f"<meta charset={label}><p>{FACT}".encode("cp1252")
        for label in ("latin-1", "us-ascii", "utf-16", "hex")
    },
    "commas.csv": f'name,note\r\nQuay,"{FACT}"\r\n'.encode("utf-8-sig"),
    "semicolons.csv": f"name;note\r\nQuay;{FACT}\r\n".encode("cp1252"),
    "records.jsonl": json.dumps({"title": "Quay", "text": FACT}).encode(),
    "records.jsonl.gz": gzip.compress(RECORD.encode()),
}


@pytest.mark.parametrize("name", FILES)
def test_formats_and_encodings(folder, name):
    (folder / name).write_bytes(FILES[name])
    found = search(Documents(folder), "cafe quay")
    assert FACT in found.text
    assert "quay()" not in found.text
    assert found.sources[0].location.startswith(name)


def test_a_heading_that_spans_columns_is_not_taken_for_their_names(folder):
    (folder / "halls.csv").write_text("Details,,Values\nname,town,seats\nTarn Hall,Wells,640\n")
    assert "town: Wells; seats: 640" in search(Documents(folder), "Tarn Hall").text


def test_a_heading_after_front_matter_is_the_title(folder):
    (folder / "x.md").write_text(f"---\ntags: [harbour]\n---\n# The Quay\n\n{FACT}")
    assert search(Documents(folder), "harbour cafe").sources[0].title == "The Quay"


def test_pdf(folder):
    (folder / "tides.pdf").write_bytes(pdf("High tide is at noon."))
    assert "High tide is at noon." in search(Documents(folder), "tide").text


@pytest.mark.parametrize("name", ["broken.pdf", "broken.jsonl.gz", "binary.txt", "photo.png"])
def test_an_unreadable_file_is_named_and_skipped(folder, name, caplog):
    (folder / name).write_bytes(b"\x89\x00\x00\x01\xff\x07\x00")
    documents = Documents(folder)
    assert list(documents.skipped) == [name]
    assert name in caplog.text
    assert "rye" in search(documents, "mill").text


def test_the_index_follows_changes(folder):
    assert "rye" in search(Documents(folder), "mill").text
    (folder / "mill.txt").write_text("The mill grinds oats.")
    (folder / "yard.txt").unlink()
    (folder / "inn.txt").write_text("The inn has six beds.")
    documents = Documents(folder)
    assert "oats" in search(documents, "mill").text
    assert "six beds" in search(documents, "inn").text
    assert "1902" not in search(documents, "Oster").text


def test_an_unchanged_file_is_not_read_again(folder, monkeypatch):
    Documents(folder)
    monkeypatch.setattr("bethink.tools.documents.scanning.read_pages", None)
    assert "rye" in search(Documents(folder), "mill").text


def test_a_word_that_no_document_has_does_not_hide_the_others(folder):
    assert "3 crowns" in search(Documents(folder), "kestrel fare today").text


def test_a_miss_gives_similar_titles(folder):
    assert "Similar titles: Kestrel Ferry" in search(Documents(folder), "Kestral Fery").text


@pytest.mark.parametrize("query", ['"', "a AND (b", "title_terms: *", "'; DROP TABLE files", ""])
def test_a_query_is_only_text(folder, query):
    assert search(Documents(folder), query).text.startswith("Nothing matches")


def test_lookup_walks_the_open_page_and_its_place_survives_a_resume(folder):
    fare = Call("lookup", {"keyword": "fare"})
    model = ScriptedModel([fare, Call("search", {"query": "ferry"}), fare, fare, "3"], window=2000)
    Agent(model, [Documents(folder)], max_steps=3).run("?", id="r")
    result = Agent(ScriptedModel([fare, "3"], window=2000), [Documents(folder)]).resume("r")
    seen = [step.observations[0].text for step in result.steps[:4]]
    assert "No page is open" in seen[0]
    assert seen[2:] == ["(1 of 2) The fare is 3 crowns.", "(2 of 2) A dog's fare is 1 crown."]


def test_a_missing_or_empty_folder_is_refused(tmp_path):
    with pytest.raises(SetupError, match="no file or folder"):
        Documents("nowhere")
    (tmp_path / "empty").mkdir()
    with pytest.raises(SetupError, match="no readable document"):
        Documents("empty")


@pytest.mark.parametrize("query", QUERIES)
def test_another_form_of_a_word_is_found(folder, query):
    for number, text in enumerate(TEXTS.values()):
        (folder / f"{number}.txt").write_text(text, "utf-8")
    assert search(Documents(folder), query).text.endswith(TEXTS[QUERIES[query]])


def test_lookup_finds_another_form_of_a_word(folder):
    (folder / "a.txt").write_text("Der Vertrag gilt. Die Kündigungsfrist ist kurz.", "utf-8")
    search, lookup = Documents(folder)
    search("Vertrag", context := Context())
    assert lookup("Fristen", context).text == "(1 of 1) Die Kündigungsfrist ist kurz."


@pytest.fixture
def embedder(monkeypatch):
    monkeypatch.delenv("BETHINK_EMBEDDINGS")
    return default_embedder() or pytest.skip("the embedding model is not available")


def test_search_by_meaning_follows_changes(folder, embedder, monkeypatch):
    query = "price of a boat ticket"
    assert search(Documents(folder, semantic=False), query).text.startswith("Nothing matches")
    documents = Documents(folder)
    assert "3 crowns" in search(documents, query).text
    assert search(documents, "quantum chromodynamics").text.startswith("Nothing matches")

    (folder / "ferry.md").unlink()
    (folder / "inn.txt").write_text("The inn has six beds.")
    embedded, embed = [], embedder.embed
    monkeypatch.setattr(embedder, "embed", lambda texts: embedded.extend(texts) or embed(texts))
    documents = Documents(folder)
    assert embedded == ["inn. The inn has six beds."]
    assert "six beds" in search(documents, "hotel rooms").text
    assert "crowns" not in search(documents, query).text


def test_a_large_folder_is_embedded_only_on_request(folder, embedder, monkeypatch, caplog):
    monkeypatch.setattr("bethink.tools.documents.search._MAX_EMBEDDED", 2)
    query = "price of a boat ticket"
    assert search(Documents(folder), query).text.startswith("Nothing matches")
    assert "semantic=True" in caplog.text
    assert "3 crowns" in search(Documents(folder, semantic=True), query).text
