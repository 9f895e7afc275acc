"""What the processes of test_interruptions.py run. They are forked from one that has imported torch."""

import os
import signal
from importlib import import_module

import ragunc


def run(overrides, start=None):
    if start:
        start.wait()
    ragunc.run_experiment(overrides)


def run_until(overrides, place, calls):
    """Is killed as the function `place` returns for the `calls`-th time."""
    module, _, path = place.partition(":")
    owner, *inner, name = [import_module(module), *path.split(".")]
    for step in inner:
        owner = getattr(owner, step)
    function, seen = getattr(owner, name), []

    def fatal(*arguments, **options):
        seen.append(function(*arguments, **options))
        if len(seen) == calls:
            os.kill(os.getpid(), signal.SIGKILL)
        return seen[-1]

    setattr(owner, name, fatal)
    ragunc.run_experiment(overrides)
