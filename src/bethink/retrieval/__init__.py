"""Search by words in many languages, fused with search by meaning where a model is installed."""

from bethink.retrieval.embeddings import Embedder, default_embedder
from bethink.retrieval.retriever import Hit, Retriever

__all__ = ["Embedder", "Hit", "Retriever", "default_embedder"]
