"""Group commit. SQLite has one writer at a time, so the writes that are waiting share one sync to disk."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Session = TypeVar("Session")
_Write = tuple[Callable[[Session], Any], Future[Any]]

_MOST_IN_A_BATCH = 32


class Batcher(Generic[Session]):
    """Each write still succeeds or fails alone, and is acknowledged only once it is durable."""

    def __init__(
        self,
        transaction: Callable[[], AbstractContextManager[Session]],
        savepoint: Callable[[Session], Callable[[Exception], None]],
    ) -> None:
        self._transaction = transaction
        self._savepoint = savepoint
        self._waiting: deque[_Write[Session]] = deque()
        self._thread = ThreadPoolExecutor(1, "surecall-sql-write")
        self._lock = threading.Lock()
        self._is_draining = False

    def submit(self, work: Callable[[Session], T]) -> "Future[T]":
        future: Future[T] = Future()
        with self._lock:
            if not self._is_draining:
                self._thread.submit(self._drain)
                self._is_draining = True
            self._waiting.append((work, future))
        return future

    def shutdown(self) -> None:
        self._thread.shutdown()

    def _drain(self) -> None:
        while taken := self._take():
            if batch := [(work, future) for work, future in taken if future.set_running_or_notify_cancel()]:
                self._commit(batch)

    def _take(self) -> list[_Write[Session]]:
        with self._lock:
            self._is_draining = bool(self._waiting)
            return [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_IN_A_BATCH))]

    def _commit(self, batch: list[_Write[Session]]) -> None:
        try:
            with self._transaction() as session:
                if len(batch) == 1:
                    ((work, future),) = batch  # Alone, it needs no savepoint.
                    endings = [partial(future.set_result, work(session))]
                else:
                    endings = [self._run_apart(session, work, future) for work, future in batch]
        except BaseException as error:
            endings = [partial(future.set_exception, error) for _, future in batch]
        for end in endings:
            end()

    def _run_apart(
        self, session: Session, work: Callable[[Session], T], future: "Future[T]"
    ) -> "partial[None]":
        undo = self._savepoint(session)
        try:
            return partial(future.set_result, work(session))
        except Exception as error:
            undo(error)
            return partial(future.set_exception, error)
