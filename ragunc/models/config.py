"""Settings of language models and judges."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from ragunc.settings import Settings


class Resources(Settings):
    """What a cluster job that loads the model asks for."""

    gpus: NonNegativeInt = 1
    memory_gb: PositiveInt = 32
    minutes: PositiveInt = 240


class ModelConfig(Settings):
    name: str = Field(min_length=1)
    revision: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    quantization: Literal["4bit", "8bit"] | None = None
    max_length: PositiveInt | None = None
    chat_template: bool = False
    trust_remote_code: bool = False
    batch_tokens: PositiveInt | None = None
    resources: Resources = Resources()


class JudgesConfig(Settings):
    nli: str = Field(min_length=1)
    similarity: str = Field(min_length=1)
