"""Where groups train. An executor takes tasks, and yields each one's job and results as it finishes."""

import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from threading import Event, Lock, Semaphore
from typing import NamedTuple

from mlpx import backends
from mlpx.backends.results import Results, Stopped, Watch
from mlpx.data.dataset import Dataset
from mlpx.runner.jobs import Job


class Task(NamedTuple):
    """A job with all that it needs. Consecutive tasks on one split share one `dataset` object."""

    job: Job
    dataset: Dataset
    watch: Watch


Finished = Generator[tuple[Job, Results], None, None]

# Called with the tasks and the event that every task's `watch` stops on. It draws tasks only as it has room
# for them, since drawing makes datasets. Closing the generator stops whatever is still training.
Executor = Callable[[Iterator[Task], Event], Finished]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Local:
    """Trains on threads of this process, using at most `workers` cores at a time.

    Each thread draws its own next task, so no core waits for the caller to save a result.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers

    def __call__(self, tasks: Iterator[Task], stop: Event) -> Finished:
        cores, turn = Semaphore(self._workers), Lock()
        finished: SimpleQueue[tuple[Job, Results] | None] = SimpleQueue()

        def train_next() -> bool:
            with turn:
                if stop.is_set() or (task := next(tasks, None)) is None:
                    return False
                needed = min(task.job.group.threads, self._workers)
                for _ in range(needed):
                    cores.acquire()
            try:
                finished.put((task.job, backends.train(task.job.group, task.dataset, task.watch)))
            finally:
                cores.release(needed)
            return True

        def work() -> None:
            try:
                while train_next():
                    pass
            except Stopped:
                pass
            except BaseException:
                stop.set()
                raise
            finally:
                finished.put(None)

        with ThreadPoolExecutor(self._workers) as pool:
            try:
                threads = [pool.submit(work) for _ in range(self._workers)]
                for _ in threads:
                    yield from iter(finished.get, None)
            except BaseException:
                stop.set()
                raise
        for thread in threads:
            thread.result()
