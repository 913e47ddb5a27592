"""Mixes, from a seed, what makes Python's frames hard to read.

usage: soak.py SEED

It prints one sum for each thread, which depend on nothing but the seed.
"""
import asyncio
import gc
import multiprocessing
import random
import signal
import sys
import threading
import time
from typing import Any, Generator

from mpi4py import MPI

ROUNDS = 25


def reduce(value: int) -> int:
    """An MPI call, on a communicator of this thread's own."""
    return int(own.communicator.allreduce(value))


def generators(size: int) -> int:
    def count(depth: int) -> Generator[int, None, None]:
        try:
            yield from count(depth - 1) if depth else range(300)
        finally:
            reduce(depth)
    abandoned = count(size % 7)
    next(abandoned)
    abandoned.close()
    return sum(sum(count(size % 13)) for _ in range(20))


def coroutines(size: int) -> int:
    async def leaf(value: int) -> int:
        await asyncio.sleep(0)
        return reduce(value)

    async def tree() -> int:
        cancelled = asyncio.ensure_future(asyncio.sleep(100))
        values = await asyncio.gather(*map(leaf, range(size)))
        cancelled.cancel()
        return sum(values)
    return asyncio.run(tree())


def exceptions(size: int) -> int:
    def fail(depth: int) -> None:
        if depth == 0:
            raise KeyError(depth)
        try:
            fail(depth - 1)
        except KeyError as error:
            raise KeyError(reduce(error.args[0] + 1)) from error
    caught = 0
    for _ in range(20):
        try:
            fail(size % 40)
        except KeyError as error:
            caught += error.args[0]
    return caught


def recursion(size: int) -> int:
    """The interpreter maps and unmaps the memory of these frames."""
    def descend(depth: int) -> int:
        return 1 + descend(depth - 1) if depth else reduce(size)

    def through_c(depth: int) -> int:
        return sum(map(through_c, [depth - 1])) if depth else reduce(size)

    def endless() -> None:
        endless()
    try:
        endless()
    except RecursionError:
        pass
    return sum(descend(8 * size) + through_c(size) for _ in range(15))


def short_lived_code(size: int) -> int:
    total = 0
    for number in range(size):
        names: dict[str, Any] = {"reduce": reduce}
        body = f"reduce(sum(range({20 * number})))"
        exec(f"def made_{size}_{number}(): return {body}", names)
        total += names.pop(f"made_{size}_{number}")()
    return total


def finalizers(size: int) -> int:
    class Handle:
        def __init__(self) -> None:
            self.cycle = self

        def __del__(self) -> None:
            MPI.Wtime()
    for _ in range(20 * size):
        Handle()
    gc.collect()
    return size


def short_lived_threads(size: int) -> int:
    threads = [threading.Thread(target=MPI.Wtime) for _ in range(size % 8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return len(threads)


def square(value: int) -> int:
    return sum(value for _ in range(value))


def processes(size: int) -> int:
    """A fork beside other threads could hang without any tool."""
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return sum(pool.map(square, range(10 * size)))


def work(seed: int, communicator: MPI.Comm, sums: dict[int, int]) -> None:
    own.communicator = communicator
    choices = random.Random(seed)
    kinds = [generators, coroutines, exceptions, recursion, short_lived_code,
             finalizers, short_lived_threads]
    results = [choices.choice(kinds)(choices.randrange(1, 100))
               for _ in range(ROUNDS)]
    sums[seed] = sum(results)


def linger() -> None:
    """A daemon thread, whose state is freed under it at the end."""
    while True:
        MPI.Is_finalized()
        time.sleep(0.001)


def main(seed: int) -> None:
    choices = random.Random(seed)
    print("processes", processes(choices.randrange(1, 100)))
    sys.setswitchinterval(choices.choice([5e-5, 5e-4, 5e-3]))
    signal.signal(signal.SIGALRM, lambda number, frame: MPI.Wtime())
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    threading.Thread(target=linger, daemon=True).start()
    sums: dict[int, int] = {}
    threads = [
        threading.Thread(target=work,
                         args=(10 * seed + index, MPI.COMM_SELF.Dup(), sums))
        for index in range(1, choices.randrange(1, 5))]
    for thread in threads:
        thread.start()
    work(10 * seed, MPI.COMM_SELF, sums)
    for thread in threads:
        thread.join()
    signal.setitimer(signal.ITIMER_REAL, 0)
    print(sorted(sums.items()))


own = threading.local()
main(int(sys.argv[1]))
