"""What Hydra runs for each cell, here or on a cluster's node."""

import logging
import sys
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from ragunc.cli.compose import to_config
from ragunc.cli.main import exiting_in_one_line
from ragunc.errors import UserError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    folder: Path
    error: str | None = None


def log_to_screen() -> None:
    logger = logging.getLogger("ragunc")
    if not logger.handlers:
        logger.addHandler(logging.StreamHandler(sys.stderr))
        logger.setLevel(logging.INFO)
        logger.propagate = False


def run_job(composed: DictConfig) -> Outcome | None:
    log_to_screen()
    if HydraConfig.get().mode == RunMode.MULTIRUN:
        return _run_in_sweep(composed)
    # Here and not further out, where Hydra would first print every override, passwords included.
    with exiting_in_one_line():
        _run_alone(composed)
    return None


def _run_alone(composed: DictConfig) -> None:
    hydra = HydraConfig.get()
    config = to_config(composed, hydra.overrides.task)
    if hydra.runtime.choices["hydra/launcher"] != "basic":
        raise UserError("Without -m, Hydra ignores the launcher and would run on this machine: add -m.")

    # Imported only now, so that a wrong config is refused at once.
    from ragunc.cli.screen import show_next_steps, show_run
    from ragunc.experiment import Cell

    cell = Cell(config)
    log.info(cell.name)
    run = cell.execute()
    show_run(run)
    show_next_steps([run], config)


def _run_in_sweep(composed: DictConfig) -> Outcome:
    from ragunc.experiment import Cell

    hydra = HydraConfig.get()
    cell = Cell(to_config(composed, hydra.overrides.task))
    log.info("[%d] %s", hydra.job.num + 1, cell.name)
    try:
        return Outcome(cell.execute().path)
    except Exception as error:
        # Not left to Hydra, which would keep the traceback, and through it the weights, for the rest of the sweep.
        # submitit's own errors must pass, since they are how it times a job out.
        if type(error).__module__.startswith("submitit"):
            raise
        reason = str(error) if isinstance(error, UserError) else f"{error!r} (the traceback is in its run.json)"
        log.error("Failed: %s", reason)
        return Outcome(cell.run.path, reason)
