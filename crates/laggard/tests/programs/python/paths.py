"""Rank 0 waits in barriers that it reaches in many ways. Rank 1 is late."""
import asyncio
import ctypes
import functools
import sys
import threading
import time

from mpi4py import MPI

world = MPI.COMM_WORLD


def meet():
    if world.rank == 1:
        time.sleep(0.02)
    world.Barrier()


def traced(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)
    return wrapper


class Grid:
    def __init__(self):
        meet()

    @traced
    def refine(self):
        def größe():
            meet()
        größe()

    def cells(self):
        meet()
        yield 1


async def 交换():
    await asyncio.sleep(0)
    meet()


def recover():
    try:
        raise ValueError
    except ValueError:
        meet()


def compare(left, right):
    meet()
    return 0


def sort_in_c():
    pointer = ctypes.c_void_p
    callback = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)


def write():
    meet()


def on_thread():
    for _ in range(2):
        meet()


def descend(depth):
    return descend(depth - 1) if depth else meet()


def generated(number):
    """Each function is freed before the next is made in its place."""
    names = {"meet": meet}
    exec(f"def made_{number}(): meet()", names)
    names.pop(f"made_{number}")()


def from_extension():
    ctypes.CDLL(sys.argv[1]).synchronise(world.rank)


def main():
    grid = Grid()
    grid.refine()
    list(grid.cells())
    asyncio.run(交换())
    recover()
    sort_in_c()
    write()
    thread = threading.Thread(target=on_thread)
    thread.start()
    thread.join()
    descend(3)
    descend(600)
    for number in range(10, 30):
        generated(number)
    from_extension()


main()
