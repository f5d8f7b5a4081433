"""Models by name."""

from bethink.core.errors import SetupError
from bethink.core.model import Model
from bethink.core.settings import setting


def open_model(model: str | Model | None) -> Model:
    """With no name, `BETHINK_MODEL`, else the embedded model: never one that costs, unasked."""
    if model is None:
        model = setting("BETHINK_MODEL") or "local"
    if not isinstance(model, str):
        if not hasattr(model, "complete"):
            raise SetupError(f"a model is a name such as 'local' or 'openai:NAME', not {model!r}")
        return model
    provider, _, name = model.strip().partition(":")
    if provider == "local":
        from bethink.models.local.model import LocalModel

        return LocalModel(name) if name else LocalModel()
    if provider == "openai" and name:
        from bethink.models.openai import OpenAIModel

        return OpenAIModel(name)
    raise SetupError(
        f"unknown model {model!r}: write local, local:HUB_NAME_OR_PATH or openai:NAME "
        "(with OPENAI_BASE_URL for any compatible server)"
    )
