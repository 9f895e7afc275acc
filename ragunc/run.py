"""`python -m ragunc.run [-m] overrides`: one run, or a sweep."""

from ragunc.cli.command import Command
from ragunc.cli.sweep import run

main = Command(run, submits=True).main

if __name__ == "__main__":
    main()
