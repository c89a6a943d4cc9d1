"""Failures that the user can act on, which are shown without a traceback."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class BuildError(Exception):
    """Says what is wrong, with the values seen, and then what to do."""

    exit_code = 1


class UsageError(BuildError):
    """An option, setting or input file is wrong."""

    exit_code = 2


class UnreachableError(BuildError):
    """A download could not be had. A download with the wrong bytes is never this."""

    exit_code = 3


@contextmanager
def reported() -> Iterator[None]:
    """Turn a failure into its message and an exit code."""
    try:
        yield
    except (BuildError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        raise SystemExit(getattr(error, "exit_code", 1)) from None
    except MemoryError:
        print("error: Out of memory. Close other programs, or raise the limit.", file=sys.stderr)
        raise SystemExit(1) from None
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command again to resume.", file=sys.stderr)
        raise SystemExit(130) from None


def refuse(what: str, problems: Iterable[str], kind: type[BuildError] = BuildError) -> None:
    if found := list(problems):
        raise kind("\n- ".join([f"{what}:", *found]))
