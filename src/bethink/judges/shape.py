"""Whether an answer is of the type that the user asked for."""

import asyncio
import json
import re
from contextlib import suppress
from typing import Any

import pydantic

from bethink.core.errors import ReplyError, SetupError
from bethink.core.state import State, Verdict
from bethink.models.replies.arguments import literal_value
from bethink.models.replies.values import read_whole
from bethink.tools import schemas

_LONG_NUMBER = re.compile(r"(?:^|[:,\[])\s*-?[\d.]{17}")


class Shape:
    def __init__(self, kind: Any) -> None:
        try:
            if not isinstance(kind, type) and not hasattr(kind, "__args__"):
                raise TypeError("it is not a type")
            self._adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(kind)
            self.schema = schemas.normalize(self._adapter.json_schema())
        except (TypeError, pydantic.PydanticUserError) as error:
            cause = str(error).split(". ")[0]
            raise SetupError(f"output cannot be {kind!r:.80}: {cause}") from error

    def read(self, answer: str) -> Any:
        """Raises ValueError, whatever it was that a validator raised."""
        try:
            return self._validate(answer)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            raise ValueError(schemas.describe_error(error)) from error

    def rate(self, state: State) -> Verdict:
        try:
            self.read(state.answer or "")
        except ValueError as error:
            advice = "Give it again, as JSON that fits the schema and nothing else."
            return Verdict("retry", f"The answer does not fit: {error}. {advice}", score=0)
        return Verdict()

    def _validate(self, answer: str) -> Any:
        if _LONG_NUMBER.search(answer):  # pydantic would read a `Decimal` through a float
            with suppress(ValueError, ReplyError):
                if isinstance(json.loads(answer), dict | list | float):
                    answer = json.dumps(literal_value(read_whole(answer), self.schema, self.schema))
        try:
            return self._adapter.validate_json(answer)
        except pydantic.ValidationError:
            if self.schema.get("type") != "string":
                raise
            return self._adapter.validate_python(answer)  # a string may come without its quotes
