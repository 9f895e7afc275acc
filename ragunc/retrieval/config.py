"""The `retriever` section of the config: one class per kind of back end."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ragunc.settings import Settings


class _Common(Settings):
    name: str
    max_length: int = Field(default=512, ge=8)
    """Tokens that a dense encoder reads. Every retriever accepts it, so that a sweep can mix them."""


class NoRetrieverConfig(_Common):
    kind: Literal["none"] = "none"


class Bm25Config(_Common):
    kind: Literal["bm25"] = "bm25"
    k1: float = Field(default=1.5, ge=0)
    b: float = Field(default=0.75, ge=0, le=1)


class TantivyConfig(_Common):
    kind: Literal["tantivy"] = "tantivy"
    other_field_weight: float = Field(default=1.0, ge=0, le=1)
    """A passage scores its better field, title or text, plus this share of the other."""
    drop_question_words: bool = False
    drop_duplicates: bool = False


class DenseConfig(_Common):
    kind: Literal["dense"] = "dense"
    query_encoder: str
    passage_encoder: str
    pooling: Literal["cls", "mean"]
    normalize: bool
    metric: Literal["inner_product", "l2"]
    join: Literal["pair", "sep_token", "sentence"]
    """How the encoder sees title and text: as two segments, around the separator token, or as running text."""
    faiss_factory: str = "Flat"
    faiss_parameters: str = ""
    """How widely an approximate index searches, such as `nprobe=32`."""


class EvidenceConfig(_Common):
    kind: Literal["evidence"] = "evidence"
    gold: bool
    distractors: int = Field(ge=0)
    shuffle: bool = False
    mask_answer: bool = False

    @model_validator(mode="after")
    def _hands_out_something(self) -> Self:
        if not self.gold and not self.distractors:
            raise ValueError("gold=false and distractors=0 leave no passages: use retriever=none")
        return self


RetrieverConfig = Annotated[
    NoRetrieverConfig | Bm25Config | TantivyConfig | DenseConfig | EvidenceConfig, Field(discriminator="kind")
]
