"""`python -m ragunc.track output_dir=DIR`: mirrors run folders into MLflow."""

from ragunc.cli.command import Command
from ragunc.cli.track import track

main = Command(track).main

if __name__ == "__main__":
    main()
