"""Loading llama.cpp, and choosing how many threads it gets."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from bethink.core.errors import SetupError
from bethink.core.settings import missing_extra, setting

TAUGHT_ON = "bethink.taught_on"
"""The key, in a GGUF file or a config.json, that marks a model fine-tuned by `train`."""


@cache
def load_llama() -> Any:
    # OpenMP's threads wait for one another by spinning. When another program takes a core, they
    # spin through whole time slices, so they are told to sleep soon. It is read once, on loading.
    spin = (
        {} if {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & {*os.environ} else {"GOMP_SPINCOUNT": "3000"}
    )
    os.environ.update(spin)
    try:
        import gguf  # noqa: F401
        import jinja2  # noqa: F401
        import xllamacpp
    except ModuleNotFoundError as error:
        raise missing_extra("local", "the embedded model") from error
    except ImportError as error:
        hint = " (on Debian or Ubuntu: apt install libgomp1)" if "libgomp" in str(error) else ""
        raise SetupError(f"llama.cpp cannot be loaded: {error}{hint}") from error
    finally:
        for name in spin:
            del os.environ[name]
    return xllamacpp


def thread_count() -> int:
    """The physical cores that this process may use, unless `BETHINK_THREADS` says otherwise."""
    import psutil

    if chosen := setting("BETHINK_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise SetupError(f"BETHINK_THREADS must be a number above 0, not {chosen!r}")
        return int(chosen)
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    with suppress(OSError, ValueError):  # a container's quota; "max" where it has none
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        limits.append(math.ceil(quota / period))
    return min(limits)
