"""From a hub name or a path to a GGUF file on this machine."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from bethink.core.errors import SetupError
from bethink.core.messages import digest
from bethink.core.settings import cache_folder

_CONVERSION = 1  # in the file's name, so that a better conversion replaces an older one
_PREFERRED = ("q4_k_m", "q4_k", "mxfp4", "q4_0", "iq4", "q5_k", "q6_k", "q8_0")
# Files published beside a model: projectors, calibration data and speculative-decoding drafts.
_COMPANION = re.compile(
    r"(?<![a-z])(?:mmproj|imatrix|mtp|eagle\d|dflash|dspark|draft)(?![a-z])", re.I
)
_LARGE = 50_000_000  # bytes
_SPLIT = re.compile(r"-\d{5}(?=-of-\d{5}\.gguf$)")
_HUB_NAME = re.compile(r"(\w[\w.-]*/[\w.-]+)(?:[:/](.+))?")
# The GGUF that a model's publisher links to is a third of the download, and needs no conversion.
_READY_MADE = {"HuggingFaceTB/SmolLM3-3B": "ggml-org/SmolLM3-3B-GGUF"}
_SMALL_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]


def find_gguf(source: str) -> Path:
    """`source` is a GGUF file, a folder of safetensors, or `owner/name[:part of a file name]`."""
    path = Path(source).expanduser()
    if path.is_file():
        # llama.cpp finds the other parts of a split file by its name, so a link is not followed.
        return path.parent.resolve() / _first_part(path.name)
    if path.is_dir():
        pattern = "[!.]*.gguf" if any(path.glob("*.safetensors")) else "**/[!.]*.gguf"
        if names := [file.relative_to(path).as_posix() for file in path.glob(pattern)]:
            return path.resolve() / _choose(names, "", source)
        stamps = [(f.name, f.stat().st_size, f.stat().st_mtime_ns) for f in sorted(path.iterdir())]
        key = f"{path.resolve().name}-{digest(str(path.resolve()), stamps)}"
        return _cached(key, lambda scratch: _convert(path, scratch))
    named = _HUB_NAME.fullmatch(source)
    if not named or named[1].endswith(".gguf"):
        raise SetupError(f"there is no model file {source}, and it is not a hub name (owner/name)")
    return _cached(source, lambda scratch: _fetch(named[1], named[2] or "", scratch))


def _cached(key: str, make: Callable[[Path], Path]) -> Path:
    """Made once, by whichever process asks first. The file appears atomically."""
    folder = cache_folder() / "models"
    name = f"{re.sub(r'[^A-Za-z0-9.-]+', '--', key)}.{_CONVERSION}"
    own, pointer, scratch = (folder / f"{name}.{kind}" for kind in ("gguf", "path", "part"))

    def ready() -> Path | None:
        path = Path(pointer.read_text(encoding="utf-8")) if pointer.exists() else own
        return path if path.is_file() else None

    if path := ready():
        return path
    try:
        with _locked(folder / f"{name}.lock"):
            if path := ready():
                return path
            try:
                if (made := make(scratch)) == scratch:
                    return scratch.replace(own)
                scratch.write_text(str(made), encoding="utf-8")  # it stays in the hub's cache
                scratch.replace(pointer)
                return made
            finally:
                scratch.unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"cannot put the model in {folder}: {error}") from error


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        print("Waiting for another process that is preparing this model.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def find_weights(source: str) -> Path:
    """The folder of safetensors that a path or a hub name stands for, if it can be converted."""
    from bethink.models.local.convert import check_convertible

    if (path := Path(source).expanduser()).is_dir():
        check_convertible(path)
        return path.resolve()
    if path.exists() or not _HUB_NAME.fullmatch(source):
        raise SetupError(f"{source} is no folder of safetensors, nor a hub name (owner/name)")
    with _hub_errors(source):
        commit = _commit_of(source)
        check_convertible(_download(source, *_SMALL_FILES, commit=commit))
        return _download(source, "model*.safetensors*", commit=commit)


def _fetch(repository: str, wanted: str, scratch: Path) -> Path:
    import huggingface_hub

    if not wanted and repository in _READY_MADE:
        with suppress(SetupError):  # a mirror may lack it
            return _fetch(_READY_MADE[repository], "", scratch)
    with _hub_errors(repository):
        files = [file.rfilename for file in huggingface_hub.model_info(repository).siblings or ()]
        if ggufs := [name for name in files if name.endswith(".gguf")]:
            first = _choose(ggufs, wanted, repository)
            return _download(repository, first.replace("-00001-of-", "-*-of-")) / first
    if wanted or not any(name.endswith(".safetensors") for name in files):
        raise SetupError(f"{repository} holds no GGUF{'' if wanted else ' or safetensors'} file")
    return _convert(find_weights(repository), scratch)


@cache
def _commit_of(repository: str) -> str | None:
    """From a downloaded file: a mirror's listing may name a commit that it does not hold."""
    from huggingface_hub import errors, hf_hub_download

    with suppress(errors.EntryNotFoundError):
        return Path(str(hf_hub_download(repository, "config.json"))).parent.name
    return None


@cache
def _download(repository: str, *files: str, commit: str | None = None) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Hidden(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": True})  # type: ignore[no-untyped-call]

    options: dict[str, Any] = {"revision": commit, "allow_patterns": [*files]}
    listed = snapshot_download(repository, dry_run=True, tqdm_class=Hidden, **options)
    if (size := sum(file.file_size for file in listed if file.will_download)) > _LARGE:
        print(f"First use of {repository}: downloading {size / 1e9:.1f} GB.", file=sys.stderr)
    return Path(str(snapshot_download(repository, **options)))


@contextmanager
def _hub_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except SetupError:
        raise
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        if status in (401, 403, 404):
            cause = "there is no such model, or it needs a token in HF_TOKEN"
        raise SetupError(f"cannot fetch {repository} from the hub: {cause}") from error


def _choose(names: list[str], wanted: str, where: str) -> str:
    """Among the first parts of the models that match `wanted`, the usual quantisation."""
    firsts = [name for name in names if name == _first_part(name) and "mmproj" not in name.lower()]
    # A model's own name may hold such a word, and then all of its files do.
    marks = {name: len(_COMPANION.findall(name)) for name in firsts}
    models = [n for n in firsts if marks[n] == min(marks.values()) or _COMPANION.search(wanted)]
    if not (matching := [name for name in models if wanted.lower() in name.lower()]):
        raise SetupError(f"{where} has no model like {wanted!r}; it has {', '.join(models[:12])}")
    as_word = re.compile(rf"(?<![a-z\d]){re.escape(wanted)}(?!\w)", re.I)  # F16 is not BF16
    matching = [name for name in matching if wanted and as_word.search(name)] or matching
    return min(matching, key=lambda name: ([q not in name.lower() for q in _PREFERRED], name))


def _first_part(name: str) -> str:
    return _SPLIT.sub("-00001", name)


def _convert(folder: Path, target: Path) -> Path:
    from rich.console import Console
    from rich.progress import Progress

    from bethink.models.local.convert import convert

    with Progress(console=Console(stderr=True), redirect_stdout=False) as progress:
        bar = progress.add_task("Converting to GGUF, once")
        convert(
            folder, target, lambda done, total: progress.update(bar, completed=done, total=total)
        )
    return target
