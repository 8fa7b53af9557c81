"""The `covey` command. Exit status: 0 done, 2 bad input or usage, 1 anything else."""

import atexit
import errno
import gc
import importlib
import io
import os
import signal
import sys

from covey.cli.arguments import parser
from covey.ops.errors import Fault, InputError, first_line

# A full disk surfaces as five libraries' errors, most of which only quote the system's words.
NO_SPACE = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full")


def main(argv: list[str] | None = None) -> int:
    options = vars(parser().parse_args(argv))
    module, command = options.pop("module"), options.pop("command")
    # Importing the libraries makes a million objects that live for good. Searching them for
    # garbage, over and over and again at exit, would take seconds.
    gc.set_threshold(100_000, 20, 100)
    atexit.register(_skip_last_collection)
    # A shell's background jobs inherit an ignored SIGINT. A plain kill should tidy up too.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may be in any script, and a locale not.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        getattr(importlib.import_module(f"covey.cli.{module}"), f"{command}_command")(**options)
        sys.stdout.flush()
    except InputError as error:
        return _stop(str(error), 2)
    except BrokenPipeError:  # As in `covey history NAME | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Fault as error:
        return _stop(str(error), 1)
    except Exception as error:
        if os.environ.get("COVEY_TRACEBACK"):
            raise
        cause = f"{type(error).__name__}: {first_line(error)}"
        advice = "Check the free disk space. " if _is_about_space(error) else ""
        return _stop(f"{cause}. {advice}COVEY_TRACEBACK=1 shows more.", 1)
    except KeyboardInterrupt:
        return _stop("Interrupted. The work done so far is kept for the next run.", 1)
    return 0


def _is_about_space(error: BaseException | None) -> bool:
    chain = []
    while error is not None and error not in chain:
        chain.append(error)
        error = error.__cause__ or error.__context__
    return any(words in str(link) for link in chain for words in NO_SPACE)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # It would list its objects as leaked.
        gc.freeze()


def _stop(message: str, status: int) -> int:
    from covey.cli.printing import plain

    print(f"covey: {plain(message)}", file=sys.stderr)
    return status
