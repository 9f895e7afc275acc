"""`python -m ragunc.index [-m] overrides`: downloads and indexes all that those runs need, so that they run offline."""

from ragunc.cli.command import Command
from ragunc.cli.index import prepare

main = Command(prepare, submits=True).main

if __name__ == "__main__":
    main()
