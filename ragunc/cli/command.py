"""A command that takes a run's overrides, or with -m a sweep's."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from ragunc.cli.compose import explained, key_of, to_config
from ragunc.cli.grid import Grid
from ragunc.cli.main import exiting_in_one_line, guarded, show_help
from ragunc.errors import UserError
from ragunc.files import CONF
from ragunc.progress import log_to_screen


@dataclass(frozen=True)
class Command:
    work: Callable[[Grid], None]
    submits: bool = False
    """Whether it uses the launcher."""

    def main(self) -> None:
        def task(composed: DictConfig) -> Any:
            return self._alone(composed) if HydraConfig.get().mode == RunMode.RUN else _launched(composed)

        task.command = self  # type: ignore[attr-defined]  # Hydra hands its sweeper nothing but this function.
        command = hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")(task)
        guarded(show_help if _asks_for_plain_help(sys.argv[1:]) else command)

    def sweep(self, sweeper: Any, preset: Sequence[str], arguments: Sequence[str]) -> None:
        log_to_screen()
        if self.submits and sweeper.config.hydra.launcher._target_.endswith("SlurmLauncher"):
            from ragunc.cluster.slurm import require_slurm

            require_slurm()  # Now, since checking a paper's grid takes minutes.
        self.work(Grid.of(sweeper, preset, arguments))

    def _alone(self, composed: DictConfig) -> None:
        log_to_screen()
        own = HydraConfig.get()
        # Here and not further out, where Hydra would first print every override, passwords included.
        with exiting_in_one_line(), explained(own.overrides.task):
            config = to_config(composed, own.overrides.task)
            if own.runtime.choices["hydra/launcher"] != "basic":
                raise UserError("Without -m, Hydra ignores the launcher and would run on this machine: add -m.")
            self.work(Grid({tuple(own.overrides.task): config}))


def _asks_for_plain_help(arguments: Sequence[str]) -> bool:
    """Hydra's own keys and its other flags can change the help."""
    others = [argument for argument in arguments if argument not in ("-h", "--help")]
    return len(others) < len(arguments) and not any(key_of(each).startswith(("hydra", "--")) for each in others)


def _launched(composed: DictConfig) -> Any:
    """One cell of a sweep, under a launcher of Hydra's that is neither its basic one nor submitit's."""
    from ragunc.experiment import Cell

    log_to_screen()
    return Cell(to_config(composed, HydraConfig.get().overrides.task)).attempt(on_node=True)
