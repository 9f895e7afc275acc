"""`python -m ragunc.run [-m] overrides`: one run, or a sweep."""

import hydra
from omegaconf import DictConfig

from ragunc.cli.job import Outcome, run_job
from ragunc.cli.main import guarded
from ragunc.files import CONF


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def main(composed: DictConfig) -> Outcome | None:
    # No more than this call: a cluster launcher pickles the function with every global that it names.
    return run_job(composed)


if __name__ == "__main__":
    guarded(main)
