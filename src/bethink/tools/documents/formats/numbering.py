"""Write a Word file's automatic numbers, such as "4.2", into its text.

Word stores only the rules for them, and mammoth turns those into lists that each count from 1.
"""

import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_PARTS = ("word/document.xml", "word/numbering.xml", "word/styles.xml")
_ROMAN = (("x", 10), ("ix", 9), ("v", 5), ("iv", 4), ("i", 1))


def with_numbers(file: io.BytesIO) -> io.BytesIO:
    with zipfile.ZipFile(file) as source:
        if not set(_PARTS) <= set(source.namelist()):
            return file
        document, rules, styles = (ElementTree.fromstring(source.read(name)) for name in _PARTS)
        for paragraph, label in list(_labels(document, rules, styles)):
            run = Element(f"{WORD}r")
            ElementTree.SubElement(run, f"{WORD}t").text = f"{label} "
            paragraph.insert(0, run)
        rules.clear()  # or mammoth would number the paragraphs again
        changed = dict(zip(_PARTS, map(ElementTree.tostring, (document, rules)), strict=False))
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as target:
            for name in source.namelist():
                target.writestr(name, changed.get(name) or source.read(name))
    return copy


def _labels(document: Element, rules: Element, styles: Element) -> Iterator[tuple[Element, str]]:
    lists, definitions = _by(rules, "num", "numId"), _by(rules, "abstractNum", "abstractNumId")
    style_of = _by(styles, "style", "styleId")
    counters: dict[str, dict[int, int]] = defaultdict(dict)  # lists of one definition share theirs
    started = set()
    for paragraph in document.iter(f"{WORD}p"):
        list_id, depth = (_inherited(paragraph, style_of, name) for name in ("numId", "ilvl"))
        if list_id not in lists or paragraph.find(f"{WORD}pPr/{WORD}rPr/{WORD}del") is not None:
            continue
        definition, depth = _value(lists[list_id], "abstractNumId"), depth or "0"
        levels = _by(definitions[definition], "lvl", "ilvl") if definition in definitions else {}
        levels |= _by(lists[list_id], "lvl", "ilvl")
        if depth not in levels:
            continue
        counts, at = counters[definition], int(depth)
        override = _by(lists[list_id], "lvlOverride", "ilvl").get(depth, paragraph)
        if (restart := _value(override, "startOverride")) and (list_id, at) not in started:
            counts[at] = int(restart) - 1
        started.add((list_id, at))
        counts[at] = counts[at] + 1 if at in counts else int(_value(levels[depth], "start") or 1)
        counters[definition] = {level: count for level, count in counts.items() if level <= at}
        yield paragraph, _label(levels, depth, counts)


def _label(levels: dict[str, Element], depth: str, counts: dict[int, int]) -> str:
    def number(placeholder: re.Match[str]) -> str:
        at = int(placeholder[1]) - 1
        level = levels.get(str(at), levels[depth])
        return _numeral(counts.get(at, int(_value(level, "start") or 1)), _value(level, "numFmt"))

    if _value(levels[depth], "numFmt") == "bullet":
        return "-"
    label = re.sub(r"%([1-9])", number, _value(levels[depth], "lvlText"))
    # A final full stop would be taken for the end of a sentence.
    return re.sub(r"^(\w+)\.$", r"\1)", label).removesuffix(".")


def _numeral(number: int, style: str) -> str:
    text = ""
    if style.endswith("Letter") and 0 < number < 100:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif style.endswith("Roman") and 0 < number < 40:
        for letters, worth in _ROMAN:
            times, number = divmod(number, worth)
            text += letters * times
    return (text.upper() if style.startswith("upper") else text) or str(number)


def _inherited(paragraph: Element, styles: dict[str, Element], name: str) -> str:
    """A numbering property of the paragraph, or else of its style or one that it is based on."""
    owner, style = paragraph, _value(paragraph, "pPr", "pStyle")
    for _ in range(20):
        if (value := _value(owner, "pPr", "numPr", name)) or style not in styles:
            break
        owner, style = styles[style], _value(styles[style], "basedOn")
    return value


def _by(parent: Element, tag: str, key: str) -> dict[str, Element]:
    return {one.get(WORD + key, ""): one for one in parent.iter(WORD + tag)}


def _value(element: Element, *path: str) -> str:
    found = element.find("/".join(WORD + tag for tag in path))
    return "" if found is None else found.get(f"{WORD}val", "")
