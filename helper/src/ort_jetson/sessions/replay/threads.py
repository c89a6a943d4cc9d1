"""A short-lived thread. `concurrent.futures` refuses work once the main thread has ended."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from typing import Callable, TypeVar

T = TypeVar("T")


def apart(task: Callable[[], T]) -> T:
    """The task's result, from a thread of its own."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(task())
        except BaseException as error:
            outcome.set_exception(error)

    worker = threading.Thread(target=work)
    try:
        worker.start()
    except RuntimeError:  # the process may have no more threads
        return task()
    worker.join()
    return outcome.result()
