"""The errors that users see as one line, with no traceback."""

DIED = "Its process ended without closing it."


class InputError(ValueError):
    """Bad input or usage. The message is one line that names the cause and the remedy."""


class Fault(RuntimeError):
    """The input was fine, but the work cannot be finished. The message names the cause."""


def first_line(error: BaseException) -> str:
    """What a library said, short enough to quote in a message."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
