"""Mini crosswords, from Tree of Thoughts (Yao et al., 2023): five words across and five down."""

import re
from pathlib import Path

from bethink import SetupError, State, TreeOfThoughts, Value
from bethink.benchmarks.files import unique
from bethink.benchmarks.job import Job, Setup, own_tree
from bethink.evals import Case, Suite, read_records

_WORDS = {
    **{f"h{n + 1}": slice(5 * n, 5 * n + 5) for n in range(5)},
    **{f"v{n + 1}": slice(n, 25, 5) for n in range(5)},
}
_TASK = """\
Solve this 5 by 5 crossword, in which h1 to h5 are the rows and v1 to v5 the columns. Every word \
has five letters. Answer with the five rows, each on a line.
{}"""
_MOVE = re.compile(r"\b([hv][1-5])\b\W+([a-z]{5})\b", re.I)


def cases(path: Path) -> list[Case]:
    """Each record has `clues` and `board`, or is the pair of them, as in the paper's own file."""
    found = []
    for number, record in enumerate(read_records(path, objects=False)):
        match record:
            case {"clues": list(clues), "board": board} | [list(clues), board] if len(clues) == 10:
                letters = "".join(map(str, board)) if isinstance(board, list | str) else ""
                if re.fullmatch("[A-Za-z]{25}", letters):
                    lines = (f"{name}. {clue}" for name, clue in zip(_WORDS, clues, strict=True))
                    name = record.get("idx", number) if isinstance(record, dict) else number
                    found.append(
                        Case(_TASK.format("\n".join(lines)), letters.upper(), id=str(name))
                    )
                    continue
        raise SetupError(f"{path}: record {number + 1} is not 10 clues and a board of 25 letters")
    return unique(found, path, "idx")


def letters(answer: str, board: str) -> float:
    return sum(ours == theirs for ours, theirs in zip(_grid(answer), board, strict=True)) / 25


def words(answer: str, board: str) -> float:
    grid = _grid(answer)
    return sum(grid[word] == board[word] for word in _WORDS.values()) / 10


def games(answer: str, board: str) -> float:
    return float(_grid(answer) == board)


SCORES = {"games": games, "words": words, "letters": letters}


def _grid(answer: str) -> str:
    """From its last five rows, with a blank for each letter that it does not give."""
    unlabelled = re.sub(r"\b(?:H|ROW )?[1-5]\b", "", answer.upper())
    for parts in (unlabelled.splitlines(), re.split(r"[\s,/]+", unlabelled)):
        cells = (re.sub(r"\W", "", part) for part in parts)
        if len(rows := [row for row in cells if re.fullmatch("[A-Z_]{5}", row)]) >= 5:
            return "".join(rows[-5:])
    return "_" * 25


def tree() -> TreeOfThoughts:
    return TreeOfThoughts(
        steps=['Give words for unfinished clues, the surest first, each as in "h3. PLANT".'] * 10,
        generate="propose",
        branches=5,
        show=_render,
        answer=_answer,
        judge=Value("Can each clue still have a word that fits the letters in place?"),
        search="dfs",
        expansions=100,
    )


def _board(state: State) -> str | None:
    """None if a move is not a word, adds no letter, or goes against one that is there."""
    cells = ["_"] * 25
    for thought in state.thoughts:
        if not (move := _MOVE.search(thought)):
            return None
        place, word = _WORDS[move[1].lower()], move[2].upper()
        pattern = "".join(cells[place]).replace("_", ".")
        if pattern == word or not re.fullmatch(pattern, word):
            return None
        cells[place] = word
    return "".join(cells)


def _render(state: State) -> str | None:
    if (board := _board(state)) is None:
        return None
    return "\n".join(f"{name}. {board[word]}" for name, word in _WORDS.items())


def _answer(state: State) -> str | None:
    board = _board(state) or "_"
    return None if "_" in board else "\n".join(re.findall(".{5}", board))


def setup(job: Job) -> Setup:
    suite = Suite.scored(job.task, job.select(cases(job.data)), SCORES)
    return job.agent(strategy=own_tree(job, tree())), suite
