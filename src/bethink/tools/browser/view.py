"""A page as the model sees it: lines of text, and a numbered line for each control.

    Page: "Ada" at https://crm.example.org/customers/1
    # Ada Lovelace
    [3] textbox "Amount" = "40"
    [4] button "Refund"
    Forms: 1f09c2ab

The text is all that outlives a browser, so it holds what is needed to set the page up again.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from urllib.parse import urljoin

from bethink.core.messages import Json
from bethink.core.text import shorten

EDITABLE = ("textbox", "searchbox", "spinbutton", "slider", "combobox", "listbox")
CHECKABLE = ("checkbox", "radio", "switch", "menuitemcheckbox", "menuitemradio")
_CLICKABLE = ("button", "link", "tab", "menuitem", "option", "treeitem")
_TRANSIENT = ("status", "alert", "time", "timer", "marquee")
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_HEAD = re.compile(rf"^Page: {_QUOTED} at (.*)$", re.M)
_FIELD = re.compile(rf"^\[(\d+)\] \w+ {_QUOTED}(?: \([a-z, ]+\))? = (.*)$", re.M)
_MAX_LENGTH = 200_000  # characters


@dataclass(frozen=True)
class Control:
    key: str
    """Playwright's reference to the element, which means nothing in another browser."""
    role: str
    label: str
    around: str = ""
    """The nearest text, which tells apart controls of one name."""
    flags: tuple[str, ...] = ()
    value: Json = None
    link: str = ""

    @property
    def head(self) -> str:
        return f"{self.role} {_quoted(self.label)}"

    def __str__(self) -> str:
        flags = f" ({', '.join(self.flags)})" if self.flags else ""
        value = "" if self.value is None else f" = {_quoted(self.value)}"
        return f"{self.head}{flags}{value}{self.link and f' → {self.link}'}"


@dataclass(frozen=True)
class View:
    url: str
    title: str
    text: str
    controls: Mapping[int, Control]

    @property
    def passwords(self) -> list[str]:
        """What each password field is shown to hold."""
        return [control.value for control in self.controls.values() if control.role == "password"]


def render(url: str, title: str, root: Json, fields: Mapping[str, Json], forms: str) -> View:
    """`root` holds an ARIA snapshot, and `fields` what that leaves out of each typed control."""
    parts = list(_parts(root, (), fields))
    names = Counter(part.label for part in parts if isinstance(part, Control))
    lines, size = [f"Page: {_quoted(title)} at {url}"], 0
    controls: dict[int, Control] = {}
    for part in parts:
        if size > _MAX_LENGTH:
            lines.append("(The page goes on, and the rest is not shown.)")
            break
        if isinstance(part, Control):
            if part.around and (names[part.label] > 1 or not part.label):
                part = replace(part, label=f"{part.label} ({part.around})".strip())
            controls[len(controls) + 1] = part
            lines.append(f"[{len(controls)}] {part}")
        else:  # page text must not look like a control's line
            lines.append(re.sub(r"^(?=\[\d+\]|Page: |Forms: )", r"\\", shorten(part, _MAX_LENGTH)))
        size += len(lines[-1])
    return View(url, title, "\n".join([*lines, *([f"Forms: {forms}"] if forms else [])]), controls)


def extract(observation: str) -> str | None:
    """Return the view at the end of an observation, if it has one."""
    head = _HEAD.search(observation)
    return observation[head.start() :] if head else None


def url_in(text: str) -> str:
    return str(_HEAD.findall(text)[0])


def values_in(text: str) -> dict[int, Json]:
    return {int(ref): json.loads(value) for ref, value in _FIELD.findall(text)}


def difference(was: str, now: str) -> str | None:
    """Describe the first difference, ignoring clocks and status messages."""
    old, new = ([x for x in text.split("\n") if not x.startswith("~ ")] for text in (was, now))
    for one, other in zip_longest(old, new, fillvalue="nothing"):
        if one != other:
            return f"where it had `{shorten(one, 200)}` it has `{shorten(other, 200)}`"
    return None


def nodes(tree: Json) -> Iterator[Json]:
    for node in tree:
        if isinstance(node, dict):
            yield node
            yield from nodes(node.get("children", ()))


def _quoted(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)


def _parts(
    node: Json, above: Sequence[Json], fields: Mapping[str, Json]
) -> Iterator[Control | str]:
    if isinstance(node, str):
        yield node
        return
    role, children = node.get("role"), node.get("children", ())
    inner = [part for child in children for part in _parts(child, (node, *above), fields)]
    controls = [part for part in inner if isinstance(part, Control)]
    if _is_control(node, above):
        yield _control(node, above, fields.get(node["ref"]))
        if options := [n for n in nodes(children) if n["role"] == "option" and "ref" not in n]:
            yield f"Options: {' | '.join(map(_name, options))}"
        yield from controls
    elif role in ("heading", *_TRANSIENT):
        yield f"{'#' if role == 'heading' else '~'} {_name(node)}"
        yield from controls
    elif role == "row":
        yield " | ".join(map(_name, children))
        yield from controls
    else:
        own = dict.fromkeys(node.get(key, "") for key in ("name", "text"))
        labels = {control.label for control in controls}  # a label is not worth a second line
        yield from (part for part in (*own, *inner) if part and part not in labels)


def _is_control(node: Json, above: Sequence[Json]) -> bool:
    if "ref" not in node:
        return False
    is_summary = node["role"] == "generic" and "name" in node and above[0].get("role") == "group"
    return node["role"] in (*EDITABLE, *CHECKABLE, *_CLICKABLE) or "cursor" in node or is_summary


def _control(node: Json, above: Sequence[Json], field: Json) -> Control:
    role = node["role"]
    name = node.get("name", node.get("placeholder", "")) if role in EDITABLE else _name(node)
    flags = tuple(m for m in ("disabled", "expanded", "pressed", "selected") if node.get(m))
    value = node.get("checked", False) if role in CHECKABLE else None
    if field:
        role, value = "password" if field["password"] else role, field["value"]
    around = next(filter(None, (_text(one, 60) for one in above)), "")
    link = shorten(_absolute_url(node["url"], above), 2000) if "url" in node else ""
    return Control(node["ref"], role, shorten(name, 100), shorten(around, 60), flags, value, link)


def _absolute_url(link: str, above: Sequence[Json]) -> str:
    try:
        return urljoin(str(next(one["baseURI"] for one in above if "baseURI" in one)), link)
    except ValueError:
        return link


def _name(node: Json) -> str:
    if isinstance(node, str):
        return node
    if node["role"] in EDITABLE:  # its text is its value, which may be a password
        return ""
    inside = " ".join(filter(None, map(_name, node.get("children", ()))))
    return str(node.get("name") or node.get("text") or inside)


def _text(node: Json, enough: int) -> str:
    """The start of a node's text, without fields, status messages or buttons."""
    if isinstance(node, str):
        return node
    if node.get("role") in (*EDITABLE, *CHECKABLE, *_TRANSIENT, "button"):
        return ""
    text = ""
    for child in node.get("children", ()):
        if len(text := f"{text} {_text(child, enough)}".strip()) > enough:
            break
    return text if "children" in node else _name(node)
