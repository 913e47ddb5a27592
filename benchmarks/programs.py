"""Inputs for Debian's builds of real programs."""

import re
import shutil
from pathlib import Path

from jobs import REPOSITORY, run

PACKAGES = "openmpi-bin lammps openfoam openfoam-examples quantum-espresso quantum-espresso-data gromacs"
CAVITY = Path("/usr/share/doc/openfoam-examples/examples/incompressible/icoFoam/cavity/cavity")
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "WM_PROJECT_DIR": "/usr/share/openfoam",
}
LAUNCHER = ["mpirun.openmpi", "-n", "2"]


def edit(file: Path, replacements: dict[str, str]) -> None:
    text = file.read_text()
    for pattern, replacement in replacements.items():
        text = re.sub(pattern, replacement, text)
    file.write_text(text)


def copy_inputs(folder: Path) -> None:
    shutil.copytree(REPOSITORY / "workloads/real", folder, dirs_exist_ok=True)


def prepare_openfoam(folder: Path) -> None:
    """The lid-driven cavity, with three quarters of its cells on rank 0 and with half."""
    side = 200
    cells = side * side
    for name, on_first_rank in {"uneven": cells * 3 // 4, "even": cells // 2}.items():
        case = folder / name
        shutil.copytree(CAVITY, case)
        edit(case / "system/blockMeshDict", {r"\(20 20 1\)": f"({side} {side} 1)"})
        edit(case / "system/controlDict", {r"\nendTime .*": "\nendTime 0.002;", r"deltaT .*": "deltaT 0.00025;"})
        header = "FoamFile {{ version 2.0; format ascii; class {}; object {}; }}\n"
        method = 'numberOfSubdomains 2; method manual; coeffs { dataFile "ranks"; }\n'
        (case / "system/decomposeParDict").write_text(header.format("dictionary", "decomposeParDict") + method)
        ranks = "0\n" * on_first_rank + "1\n" * (cells - on_first_rank)
        (case / "constant/ranks").write_text(header.format("labelList", "ranks") + f"{cells}\n(\n{ranks})\n")
        run(["blockMesh"], case, ENVIRONMENT)
        run(["decomposePar"], case, ENVIRONMENT)


def prepare_espresso(folder: Path) -> None:
    """Silicon with three k-points, which two pools cannot share evenly."""
    file = Path(shutil.copy(REPOSITORY / "tests/applications/silicon.in", folder))
    points = "tpiba\n3\n0 0 0 1\n0.5 0.5 0.5 4\n1 0 0 3"
    system = "ecutwfc = 100, nbnd = 24, nosym = .true."
    edit(file, {"automatic\n.*": points, "ecutwfc = 30": system, ", tprnfor.*": ""})


def prepare_gromacs(folder: Path) -> None:
    for name in ["water.mdp", "water.top"]:
        shutil.copy(REPOSITORY / "tests/applications" / name, folder)
    edit(folder / "water.mdp", {"= 300": "= 800"})
    run("gmx solvate -cs -box 3.72412 3.72412 3.72412 -p water.top -o water.gro".split(), folder)
    run("gmx grompp -f water.mdp -p water.top -c water.gro".split(), folder)
