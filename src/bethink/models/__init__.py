"""Models by name."""

from bethink.core.errors import SetupError
from bethink.core.model import Model, Price
from bethink.core.settings import setting
from bethink.models.hosted.anthropic import AnthropicModel
from bethink.models.hosted.base import HostedModel
from bethink.models.hosted.gemini import GeminiModel
from bethink.models.hosted.ollama import OllamaModel
from bethink.models.hosted.openai import OpenAIModel

HOSTED: dict[str, type[HostedModel]] = {
    "openai": OpenAIModel,
    "anthropic": AnthropicModel,
    "gemini": GeminiModel,
    "ollama": OllamaModel,
}


def open_model(model: str | Model | None, price: Price | None = None) -> Model:
    """With no name, `BETHINK_MODEL`, else the embedded model: never a paid one by default."""
    if model is None:
        model = setting("BETHINK_MODEL") or "local"
    if not isinstance(model, str):
        if not hasattr(model, "complete"):
            raise SetupError(f"a model is a name such as 'local' or 'openai:NAME', not {model!r}")
        return model
    provider, _, name = model.strip().partition(":")
    if provider == "local":
        from bethink.models.local.model import LocalModel  # a hosted model starts sooner without it

        return LocalModel(name) if name else LocalModel()
    if provider in HOSTED and name:
        return HOSTED[provider](name, price=price)
    raise SetupError(
        f"unknown model {model!r}: write local, local:HUB_NAME_OR_PATH, anthropic:NAME, "
        "gemini:NAME, ollama:NAME or openai:NAME (with OPENAI_BASE_URL for any compatible server)"
    )
