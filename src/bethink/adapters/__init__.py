"""Adapters: everything that depends on what kind of model a run has.

Strategies and guards say what they want in terms that suit any model. An adapter adds the examples
and constraints that its model needs, renders the prompt, and reads the reply.
"""

from functools import lru_cache

from bethink.adapters.base import Adapter
from bethink.adapters.embedded import EmbeddedAdapter
from bethink.adapters.small import FineTunedAdapter, SmallModelAdapter
from bethink.core.model import ModelInfo

__all__ = ["Adapter", "adapter_for"]


@lru_cache(maxsize=64)
def adapter_for(info: ModelInfo) -> Adapter:
    if info.fine_tuned:
        return FineTunedAdapter(info)
    if info.needs_guidance:
        return SmallModelAdapter(info)
    return EmbeddedAdapter(info) if info.grammar else Adapter(info)
