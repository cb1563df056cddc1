"""Errors whose message is meant for the user."""


class UserError(Exception):
    """Bad input or a missing part. Commands and nodes print it on one line, with no traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))
