"""The one error that users are expected to fix themselves."""


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the cause and the remedy."""


def first_line(error: BaseException) -> str:
    """What a library said, short enough to quote in a message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
