"""The `generation` keys and the `pipeline` group."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, PositiveInt, field_validator, model_validator

from ragunc.errors import UserError
from ragunc.pipelines.declaration import Pipeline, as_pipeline
from ragunc.plugins import load_target, parameters
from ragunc.settings import Settings, unknown_key


class GenerationConfig(Settings):
    max_new_tokens: PositiveInt = 100
    stop: tuple[Annotated[str, Field(min_length=1)], ...] = ("\n",)

    @field_validator("stop", mode="before")
    @classmethod
    def _listed(cls, stop: Any) -> Any:
        """Hydra's command line has no escape for a line break, so a backslash and an n stand for one."""
        listed = [] if stop is None else stop if isinstance(stop, list | tuple) else [stop]
        return [each.replace("\\n", "\n") if isinstance(each, str) else each for each in listed]


class PipelineConfig(Settings):
    """Every other key is a keyword-only argument of `target`."""

    model_config = ConfigDict(extra="allow")

    name: str
    target: str | None = None
    """Absent only for `gated`, which the study assembles from `ue` and `classifier`."""

    @property
    def declared(self) -> Pipeline:
        assert self.target is not None
        return as_pipeline(load_target(self.target))

    @property
    def retrieves(self) -> bool:
        return self.target is None or self.declared.retrieves

    @property
    def parameters(self) -> Settings:
        return parameters(self.declared.function, self.model_extra or {}, "pipeline")

    @model_validator(mode="after")
    def _fits_its_target(self) -> Self:
        if self.target is not None:
            _ = self.parameters
        elif self.name != "gated":
            raise ValueError("needs a target, as in target: my_pipeline.py:answer")
        elif self.model_extra:
            raise UserError(unknown_key(f"pipeline.{next(iter(self.model_extra))}", []))
        return self
