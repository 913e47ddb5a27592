"""Rank 0 ends, or stands still, in the way that the argument names."""
import ctypes
import signal
import sys
import threading
import traceback

from mpi4py import MPI

world = MPI.COMM_WORLD


class Reader:
    def parse(self):
        raise ValueError("bad input")  # the raise

    def give_up(self):
        sys.exit("bad input")

    def crash(self):
        ctypes.string_at(8)

    def spin(self):
        while True:
            pass

    def block(self):
        lock = threading.Lock()
        lock.acquire()
        lock.acquire()

    def parse_quietly(self):
        sys.excepthook = lambda *exception: None
        self.parse()

    def parse_without_handler(self):
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self.parse()

    def parse_and_recover(self):
        try:
            self.parse()
        except ValueError:
            # A test runner or a console does this.
            sys.last_type, sys.last_value, sys.last_traceback = sys.exc_info()
            traceback.print_exc()


def main():
    world.Barrier()
    if world.rank == 0:
        # `--hang-log` ends the job once this has not grown for a while.
        open("log", "w").close()
        getattr(Reader(), sys.argv[1])()
    world.Barrier()  # the call


main()
