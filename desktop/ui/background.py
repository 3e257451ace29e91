"""Runs the facade's blocking calls on worker threads, and delivers their results to the UI thread."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import cache, partial

from PySide6.QtCore import QCoreApplication, QObject, Qt, Signal
from shiboken6 import isValid

from desktop.facade.types import CasekeyError, build_internal_error

type ErrorCallback = Callable[[CasekeyError], object]

# Each executor runs its jobs in submission order, and completes them before exit.
SAVE_EXECUTOR = ThreadPoolExecutor(1)
PAUSE_EXECUTOR = ThreadPoolExecutor(1)  # never queued behind a save that is blocked on a lock or a slow disk


class _Dispatcher(QObject):
    call_posted = Signal(object)
    crashed = Signal(object)  # carries an exception that is not a CasekeyError

    def __init__(self) -> None:
        super().__init__(QCoreApplication.instance())
        self.call_posted.connect(self._invoke_call, Qt.ConnectionType.QueuedConnection)

    def _invoke_call(self, call: Callable[[], object]) -> None:
        call()


_get_dispatcher = cache(_Dispatcher)


def bind_to_ui_thread[T](owner: QObject, callback: Callable[[T], object]) -> Callable[[T], None]:
    """Return a thread-safe function that runs `callback` on the UI thread, unless `owner` has been deleted."""
    dispatcher = _get_dispatcher()

    def deliver_result(value: T) -> None:
        if isValid(owner):
            callback(value)

    def post_value(value: T) -> None:
        if isValid(dispatcher):
            dispatcher.call_posted.emit(partial(deliver_result, value))

    return post_value


def run_in_background[T](
    owner: QObject,
    job: Callable[[], T],
    on_success: Callable[[T], object],
    on_error: ErrorCallback,
    executor: Executor | None = None,
) -> None:
    """Run `job` on a worker thread, then call exactly one of `on_success` and `on_error` on the UI thread."""
    post_result, post_error = bind_to_ui_thread(owner, on_success), bind_to_ui_thread(owner, on_error)

    def run_job() -> None:
        try:
            result = job()
        except Exception as error:
            post_error(to_casekey_error(error))
        else:
            post_result(result)

    if executor:
        executor.submit(run_job)
    else:
        threading.Thread(target=run_job, daemon=True).start()


def ignore_result(_: object) -> None:
    """A callback that discards its argument."""


def to_casekey_error(error: BaseException) -> CasekeyError:
    if isinstance(error, CasekeyError):
        return error
    if isValid(_get_dispatcher()):
        _get_dispatcher().crashed.emit(error)
    return build_internal_error(error)


def install_exception_hooks(
    owner: QObject, on_error: ErrorCallback, log_error: Callable[[BaseException], object]
) -> None:
    """Send uncaught exceptions from any thread to `on_error` instead of printing a traceback.

    `log_error` receives those and the unexpected exceptions of jobs.
    """

    def submit_log(error: BaseException) -> None:
        SAVE_EXECUTOR.submit(log_error, error)

    _get_dispatcher().crashed.connect(bind_to_ui_thread(owner, submit_log))
    post_error = bind_to_ui_thread(owner, on_error)
    sys.excepthook = lambda _kind, error, _trace: post_error(to_casekey_error(error))
    threading.excepthook = lambda hook_arguments: post_error(to_casekey_error(hook_arguments.exc_value or Exception()))
