"""Builds the manual as a site, in build/manual/site. A broken link fails the build.

The pages in docs/ are written to be read in the repository. This adds what they link to outside
that folder, and an API page for each section of the reference, made from the docstrings.
"""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/manual"
PAGES = BUILD / "docs"
API_PAGES = {  # by how the section's heading starts
    "Agents": "Agents",
    "Results": "Results and events",
    "Errors": "Errors",
    "Strategies": "Strategies",
    "Tools": "Tools",
    "Models": "Models",
    "The store": "Store and memory",
    "Extension": "Extension points",
    "Testing": "Testing, evals, training and clusters",
    "Serving": "Serving",
}


def copy_pages() -> None:
    shutil.copytree(ROOT / "docs", PAGES, ignore=shutil.ignore_patterns("site"))
    for page in PAGES.glob("*.md"):
        text = page.read_text("utf-8").replace("](../CHANGELOG.md", "](changelog.md")
        page.write_text(re.sub(r"\]\(\.\./(examples/\w+)\.py", r"](\1.md", text), "utf-8")
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    write("changelog.md", changelog.replace("](docs/", "]("), is_searched=False)
    for example in (ROOT / "examples").glob("*.py"):
        text = f"# {example.name}\n\n````python\n{example.read_text('utf-8')}````\n"
        write(f"examples/{example.stem}.md", text, is_searched=False)


def write_api() -> None:
    """Only what the reference lists is shown, since nothing else is public."""
    reference = (PAGES / "reference.md").read_text("utf-8")
    private = re.findall(r"`(\w+)`", re.search(r"cannot be imported:[^.]+", reference)[0])
    for section in re.split(r"^## \[?", reference, flags=re.M)[1:]:
        for start, title in API_PAGES.items():
            if section.startswith(start):
                text = "\n".join([f"# {title} API\n", *directives(section, private)])
                write(f"api/{start.split()[-1].lower()}.md", text)


def directives(section: str, private: list[str]) -> Iterator[str]:
    listings = "".join(re.findall(r"^```text\n(.*?)^```", section, re.M | re.S))
    for line in re.sub(r"\n +", " ", listings).splitlines():
        name, parameters = re.match(r"([\w.-]+)(\(.*?\)(?= \.| <|$))?", line).groups()
        if name not in (*private, "TOOL-OPTIONS"):
            fields = re.findall(r"(?:\(|, )(\w+)", parameters or "")
            members = dict.fromkeys([*fields, *re.findall(r" \.(\w+)", line)])
            yield (
                f"::: bethink.{name}\n    options:\n      members: {list(members)}\n"
                f"      merge_init_into_class: {bool(parameters)}\n"
            )


def write(name: str, text: str, *, is_searched: bool = True) -> None:
    (PAGES / name).parent.mkdir(exist_ok=True)
    front_matter = "" if is_searched else "---\nsearch:\n  exclude: true\n---\n"
    (PAGES / name).write_text(front_matter + text, "utf-8")


if __name__ == "__main__":
    shutil.rmtree(BUILD, ignore_errors=True)
    copy_pages()
    write_api()
    shutil.copy(Path(__file__).with_name("zensical.toml"), BUILD)
    shutil.copy(Path(__file__).with_name("wide.css"), PAGES)
    sys.exit(subprocess.call([sys.executable, "-m", "zensical", "build", "--strict"], cwd=BUILD))
