"""The errors that bethink raises on purpose. Those for a run's status are beside `Result`."""


class BethinkError(Exception):
    """The base of them all. The message is written for a person and names the cause."""


class SetupError(BethinkError):
    """A key, model, file, extra or setting is missing or wrong."""


class DecisionError(SetupError):
    """A decision does not answer the question that is open."""


class ClusterError(BethinkError):
    """Temporal cannot be reached, or no worker could drive a run."""


class StoreError(BethinkError):
    """The journal cannot be read or written."""


class ModelError(BethinkError):
    """A model could not give a reply."""


class UnavailableError(ModelError):
    """The server is busy or out of reach, and the same request may succeed later."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimitError(UnavailableError):
    """Too many requests. The limit is often for each minute, so retries wait longer."""


class RefusedError(ModelError):
    """The server will not take the request as it is. `details` is all that it said."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


class ToolsRefusedError(RefusedError):
    """The server does not take native tool calls."""


class AdaptedError(ModelError):
    """The request was refused for something that the next one will leave out."""


class ContextOverflowError(ModelError):
    """The prompt does not fit the model's window."""

    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        self.window = window


class ReplyError(BethinkError):
    """A reply has no safe reading. The message is written for the model to correct itself."""


class ToolError(BethinkError):
    """Raised by a tool to tell the model what went wrong, in exactly these words."""


class NoOutcomeError(BethinkError):
    """A call timed out or lost its connection, so what it did is unknown."""


class DivergenceError(BethinkError):
    """The code no longer does what the journal says that it did."""
