"""`python -m ragunc.preview [-m] overrides`: what was read and the first prompt, or a sweep's size. No model runs."""

from ragunc.cli.command import Command
from ragunc.cli.preview import preview

main = Command(preview).main

if __name__ == "__main__":
    main()
