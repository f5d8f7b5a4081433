"""For graders of code."""

from collections.abc import Sequence

from bethink.runtime.blocking import wait_for
from bethink.tools.sandbox import Sandbox, testing

extract_code = testing.code_in


def run_tests(
    code: str, tests: Sequence[str], sandbox: Sandbox, *, language: str = "python", setup: str = ""
) -> list[str]:
    """A message for each test that fails. The arguments are as for `UnitTests`."""
    return wait_for(testing.failures(sandbox, language, testing.after(setup, code), tests))
