"""Runs a Hydra command so that whatever the user can mend ends as one line and a non-zero exit."""

import io
import os
import sys
from collections.abc import Callable

from ragunc.cli.compose import explained
from ragunc.errors import UserError


def guarded(command: Callable[[], object]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A user's text must not crash a terminal that can't show it.
        sys.stdout.reconfigure(errors="backslashreplace")
    wants_traceback = os.environ.get("HYDRA_FULL_ERROR") == "1"
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Otherwise Hydra prints each error in its own way, and exits.
    try:
        with explained([argument for argument in sys.argv[1:] if not argument.startswith("-")]):
            command()
    except UserError as error:
        if wants_traceback:
            raise
        sys.exit(f"Error: {error}")
    except PermissionError as error:
        sys.exit(f"Error: no permission for {error.filename}: change its permissions, or name another place.")
    except (NotADirectoryError, FileExistsError) as error:
        sys.exit(f"Error: a file is in the way of the folder {error.filename}: check output_dir and cache_dir.")
    except KeyboardInterrupt:
        print("Interrupted. Finished batches are cached: the same command goes on from here.", file=sys.stderr)
        sys.exit(130)
