"""Where groups train. An executor takes tasks, and yields each one's job and results as it finishes."""

import os
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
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
# for them, since drawing makes datasets. Once the event is set, it yields what has finished and ends.
# Closing the generator stops whatever is still training.
Executor = Callable[[Iterator[Task], Event], Finished]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Local:
    """Trains on threads of this process, using at most `workers` cores at a time."""

    workers: int

    def __call__(self, tasks: Iterator[Task], stop: Event) -> Finished:
        crew = Crew(tasks, stop, self.workers)
        with ThreadPoolExecutor(self.workers) as pool, _stopping_on_error(stop):
            threads = [pool.submit(crew.work) for _ in range(self.workers)]
            for _ in threads:
                yield from iter(crew.finished.get, None)
        for thread in threads:
            thread.result()


class Crew:
    """Threads that draw their own tasks in turn, so that no core waits while a result is saved."""

    def __init__(self, tasks: Iterator[Task], stop: Event, workers: int) -> None:
        self._tasks, self._stop, self._workers = tasks, stop, workers
        self._turn, self._cores = Lock(), Semaphore(workers)
        self.finished: SimpleQueue[tuple[Job, Results] | None] = SimpleQueue()

    def work(self) -> None:
        """One thread's life. Its last word in `finished` is None."""
        try:
            with _stopping_on_error(self._stop), suppress(Stopped):
                while self._train_next():
                    pass
        finally:
            self.finished.put(None)

    def _train_next(self) -> bool:
        with self._turn:
            if self._stop.is_set() or (task := next(self._tasks, None)) is None:
                return False
            cores = min(task.job.group.threads, self._workers)
            for _ in range(cores):
                self._cores.acquire()
        try:
            self.finished.put((task.job, backends.train(task.job.group, task.dataset, task.watch)))
        finally:
            self._cores.release(cores)
        return True


@contextmanager
def _stopping_on_error(stop: Event) -> Iterator[None]:
    try:
        yield
    except BaseException:
        stop.set()
        raise
