"""The one exception that users are meant to see."""


class UserError(Exception):
    """Something the user can mend. The message is one line that names the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.splitlines()))
