"""Each rank imports thousands of small modules, of which it uses one."""
import importlib
import importlib.abc
import importlib.util
import sys

SOURCE = "".join(f"def rate{n}(x):\n    return x + {n}\n" for n in range(30))


class PlugIns(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):
    """Stands for a folder of modules that have not been compiled."""

    def find_spec(self, name, path, target=None):
        if name.startswith("species"):
            return importlib.util.spec_from_loader(name, self)

    def get_filename(self, name):
        return f"{name}.py"

    def get_data(self, path):
        return SOURCE.encode()


sys.meta_path.insert(0, PlugIns())
for number in range(1 if "fixed" in sys.argv else 6000):
    species = importlib.import_module(f"species{number}")
world = importlib.import_module("mpi4py.MPI").COMM_WORLD
for step in range(30):
    world.allreduce(sum(map(species.rate1, range(100_000))))
