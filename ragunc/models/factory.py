"""From config to language model."""

from pathlib import Path

from ragunc.models.config import ModelConfig
from ragunc.models.local import LocalModel

LanguageModel = LocalModel


def open_model(config: ModelConfig, device: str, cache_dir: Path, role: str = "model") -> LanguageModel:
    """Cheap: it pins the model's identity, but loads no weights."""
    return LocalModel(config, device, cache_dir, role)
