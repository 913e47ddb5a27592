"""What a tool adds to Python. Run on one rank, with and without the tool.

usage: python_cost.py loop|calls

It prints the nanoseconds of one turn of a plain loop, or of one MPI call, 20
frames deep and in its best batch. Each of those frames has its own method.
"""
import sys
import time
from typing import Any, Callable

from mpi4py import MPI

FRAMES = 20
# A batch of the loop is long enough to hold many samples, and all of them
# for the rate of samples to settle.
LOOP_TURNS = 2_000_000
LOOP_BATCHES = 50
CALL_ROUNDS = 2_000
CALL_BATCHES = 100


def loop() -> float:
    start = time.perf_counter_ns()
    total = 0
    for index in range(LOOP_TURNS):
        total += index % 3
    return (time.perf_counter_ns() - start) / LOOP_TURNS


def calls() -> float:
    """The same three calls as in call_cost.c."""
    world = MPI.COMM_WORLD
    incoming = bytearray(8)
    outgoing = bytearray(8)
    start = time.perf_counter_ns()
    for _ in range(CALL_ROUNDS):
        request = world.Irecv(incoming, 0)
        world.Send(outgoing, 0)
        request.Wait()
    return (time.perf_counter_ns() - start) / (3 * CALL_ROUNDS)


def deepened(work: Callable[[], float]) -> Callable[[], float]:
    # This module and the work are two of the frames.
    for level in range(FRAMES - 2):
        source = (f"class Level{level}:\n"
                  "    def advance(self): return inner()")
        names: dict[str, Any] = {"inner": work}
        exec(compile(source, f"/opt/model/part{level // 4}.py", "exec"), names)
        work = names[f"Level{level}"]().advance
    return work


is_loop = sys.argv[1] == "loop"
batch = deepened(loop if is_loop else calls)
best = float("inf")
for _ in range(LOOP_BATCHES if is_loop else CALL_BATCHES):
    best = min(best, batch())
print("ns", best)
