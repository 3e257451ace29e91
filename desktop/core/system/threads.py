"""Running calls that may block forever, such as a keychain prompt or a request to an unresponsive service."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def run_in_background[T](job: Callable[[], T]) -> Future[T]:
    """Run `job` in a daemon thread. A pool's threads would block interpreter exit."""
    future: Future[T] = Future()

    def run_job() -> None:
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_job, daemon=True).start()
    return future
