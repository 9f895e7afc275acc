"""The base of every typed config section."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict


class Settings(BaseModel):
    """Immutable, and refuses unknown keys, so that a misspelt key is never read as its default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


# Absolute from the start, because a cluster job need not share the submitter's working directory.
UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
