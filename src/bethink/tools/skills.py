"""Skills in the Agent Skills format: folders of instructions that are read only when needed."""

import json
import logging
import os
import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import Any

from bethink.core.errors import SetupError, ToolError
from bethink.core.text import shorten
from bethink.core.tool import Context, Observation, Source, Tool
from bethink.tools.decoding import UnreadableError, decode
from bethink.tools.define import tool
from bethink.tools.files import Files, Position
from bethink.tools.folder import Folder, existing_folder

Location = str | os.PathLike[str]

_MAX_NAME, _MAX_DESCRIPTION = 64, 1024  # the format's limits
_MAX_DEPTH = 4  # of folders that are searched for skills
_MAX_LISTED = 100  # files of one skill
_IGNORED = re.compile(r"\..*|__\w+|node_modules")
_FRONT_MATTER = re.compile(r"(\s*---[ \t]*\n.*?)^(?:---|\.\.\.)[ \t]*$(.*)", re.S | re.M)
# Many published skills have ": " in an unquoted value, which is not valid YAML.
_UNQUOTED_COLON = re.compile(r"""^([\w-]+:[ \t]+)([^\s"'|>{].*:(?:[ \t].*)?)$""", re.M)

log = logging.getLogger("bethink")


@dataclass(frozen=True)
class _Skill:
    name: str
    description: str
    body: str
    path: Path
    """Of its SKILL.md."""
    is_manual: bool
    """Its author has ruled out that a model opens it."""


class Skills:
    """Tools to open skills: `Agent(model, tools=[Skills("skills")])`.

    Args:
        folders: Each is a skill, with a SKILL.md, or has skills under it. Of two skills with one
            name, the first is used.
    """

    def __init__(self, folders: Location | Iterable[Location]) -> None:
        given = (
            folders if isinstance(folders, Iterable) and not isinstance(folders, str) else [folders]
        )
        skills: dict[str, _Skill] = {}
        for folder in map(existing_folder, given):
            if not (paths := list(_find(folder, _MAX_DEPTH))):
                raise SetupError(f"there is no SKILL.md in or under {folder}")
            for skill in map(_load, paths):
                if (first := skills.setdefault(skill.name, skill)).path != skill.path:
                    log.warning("%s is ignored: %s has the same name", skill.path, first.path)
        self._skills = {name: skills[name] for name in sorted(skills) if not skills[name].is_manual}

    def __iter__(self) -> Iterator[Tool]:
        if not self._skills:
            return
        catalog = "".join(f"\n- {one.name}: {one.description}" for one in self._skills.values())
        instructions = (
            "Skills are instructions for particular kinds of task. If one of these fits your "
            f"task, read it with open_skill before you begin, and follow it.{catalog}"
        )
        for name, function in ("open_skill", self._open), ("read_skill_file", self._read):
            yield replace(tool(function, name=name, effect="read"), instructions=instructions)

    def _open(self, name: str) -> Observation:
        """Read a skill's instructions, and list the files that come with it."""
        skill = self._named(name)
        files = _files(Folder(skill.path.parent), Path())
        names = list(islice((f for f in files if f != skill.path.name), _MAX_LISTED + 1))
        parts = [skill.body or skill.description]
        if names:
            more = ", and more" * (len(names) > _MAX_LISTED)
            parts.append(f"[Files for read_skill_file: {', '.join(names[:_MAX_LISTED])}{more}]")
        return Observation("\n\n".join(parts), (Source(skill.name, f"{skill.name}/SKILL.md"),))

    def _read(self, name: str, path: str, context: Context, start: Position = 1) -> Any:
        """Read a text file or an image that comes with a skill.

        Args:
            name: The skill's name.
            path: Relative to the skill's folder.
            start: The first line to give.
        """
        tools = {one.name: one for one in Files(self._named(name).path.parent, read_only=True)}
        return tools["read_file"](path=path, context=context, start=start)

    def _named(self, name: str) -> _Skill:
        if name not in self._skills:
            near = ", ".join(get_close_matches(name[:100].lower(), self._skills, 5, cutoff=0))
            raise ToolError(f"There is no skill {name[:100]!r}. The nearest are: {near}.")
        return self._skills[name]


def _find(folder: Path, depth: int) -> Iterator[Path]:
    """Links to folders are followed, since that is how skills are often installed."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise SetupError(f"cannot read {folder}: {error.strerror}") from None
    if found := [entry for entry in entries if entry.name.lower() == "skill.md"]:
        yield folder.resolve() / found[0].name
    elif depth:
        for entry in entries:
            if entry.is_dir() and not _IGNORED.fullmatch(entry.name):
                yield from _find(entry, depth - 1)


def _load(path: Path) -> _Skill:
    try:
        folder = Folder(path.parent)
        fields, body = _parse(decode(folder.read(folder.locate(path.name))))
        name, description = fields.get("name") or path.parent.name, fields.get("description")
        if not (isinstance(name, str) and name.isprintable() and len(name) <= _MAX_NAME):
            raise UnreadableError(f"needs a `name` of one line and at most {_MAX_NAME} characters")
        if not (isinstance(description, str) and description.strip()):
            raise UnreadableError("needs a `description`, as text, in its front matter")
    except UnreadableError as error:
        raise SetupError(f"{path} {error}") from None
    except (OSError, ToolError) as error:
        raise SetupError(f"cannot read {path}: {error}") from None
    if needs := fields.get("compatibility"):
        body += f"\n\n[Compatibility: {shorten(str(needs), 500)}]"
    is_manual = str(fields.get("disable-model-invocation")).lower() in ("true", "yes", "on")
    return _Skill(name, shorten(description, _MAX_DESCRIPTION), body.strip(), path, is_manual)


def _parse(text: str) -> tuple[dict[str, Any], str]:
    import yaml

    if not (found := _FRONT_MATTER.match(text)):
        raise UnreadableError("must begin with YAML front matter between two lines of ---")
    quoted = _UNQUOTED_COLON.sub(lambda m: m[1] + json.dumps(m[2], ensure_ascii=False), found[1])
    problem = ""
    for source in found[1], quoted:
        try:
            fields = yaml.load(source, yaml.BaseLoader)  # every value stays text, even 1.10 or no
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            problem = f" at line {mark.line + 1}: {getattr(error, 'problem', '')}" if mark else ""
        else:
            return fields if isinstance(fields, dict) else {}, found[2].strip()
    raise UnreadableError(f"has front matter that is not valid YAML{problem}")


def _files(folder: Folder, path: Path) -> Iterator[str]:
    with suppress(OSError):
        for entry, status in folder.entries(path):
            if stat.S_ISREG(status.st_mode) and not entry.name.startswith("."):
                yield entry.as_posix()
            elif stat.S_ISDIR(status.st_mode) and not _IGNORED.fullmatch(entry.name):
                yield from _files(folder, entry)
