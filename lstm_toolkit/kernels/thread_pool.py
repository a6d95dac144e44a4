"""A thread pool that runs every submitted task concurrently, as tasks that share a barrier require.

`ThreadPoolExecutor` does not: it can queue a task behind a running one, rejects tasks once the main thread
has ended, and counts the parent's threads after `fork`.
"""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue

type Task = tuple[Future[None], Callable[[], None]]


class ThreadPool:
    """Daemon threads with one queue each. Hold `lock` from `submit_tasks` until the tasks have finished."""

    def __init__(self) -> None:
        self._reset_state()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset_state)

    def _reset_state(self) -> None:
        self.lock = threading.Lock()
        self._queues: list[SimpleQueue[Task]] = []

    def submit_tasks(self, tasks: Sequence[Task]) -> None:
        """Run each task on its own thread. If a thread cannot be started, raise before any task runs."""
        while len(self._queues) < len(tasks):
            queue: SimpleQueue[Task] = SimpleQueue()
            name = f"lstm-kernel_{len(self._queues)}"
            threading.Thread(target=_serve_queue, args=(queue,), name=name, daemon=True).start()
            self._queues.append(queue)
        for queue, task in zip(self._queues, tasks, strict=False):
            queue.put(task)


def _serve_queue(queue: SimpleQueue[Task]) -> None:
    while True:
        _run_task(*queue.get())


def _run_task(future: Future[None], function: Callable[[], None]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            function()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)
