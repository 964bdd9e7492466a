"""What the launcher tells a process through its environment, and what the process tells its libraries."""

import os

#: Set this to let each process that a launcher starts run by itself.
INDEPENDENT = "MPIRIFT_INDEPENDENT"

# The variables of Open MPI, MPICH and Slurm. Slurm's come last, since mpirun may itself start through srun.
# SLURM_NTASKS is not used: it counts the tasks of the whole allocation, not of this srun.
_SIZE_AND_RANK = (
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"),
    ("PMI_SIZE", "PMI_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"),
)
_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS")


def prepare_libraries() -> None:
    """Give every library one thread and turn HDF5's flock off, unless the user has chosen. Call before importing."""
    threads = os.environ["OMP_NUM_THREADS"] = os.environ.get("OMP_NUM_THREADS") or "1"
    for name in _THREADS:
        os.environ.setdefault(name, threads.split(",")[0])
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")


def launched() -> tuple[int, int]:
    """Return how many processes the launcher says it started, and which of them this is."""
    if not os.environ.get(INDEPENDENT):
        for size, rank in _SIZE_AND_RANK:
            if size in os.environ:
                return int(os.environ[size]), int(os.environ.get(rank, 0))
    return 1, 0
