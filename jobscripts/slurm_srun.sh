#!/bin/bash
# Run an analysis under srun, and requeue it until it is done:
#     sbatch jobscripts/slurm_srun.sh config.ini
# The job inherits the environment that it is submitted from. Options to sbatch override those below.
#SBATCH --job-name=mpirift
#SBATCH --ntasks=512
#SBATCH --time=04:00:00
#SBATCH --mem-per-cpu=1800M
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

config=${1:?usage: sbatch slurm_srun.sh CONFIG}

# Load your site's MPI module and activate mpirift's environment here.
# If srun's default does not suit the MPI library, set SLURM_MPI_TYPE: pmix for Open MPI, pmi2 for MPICH.

# If one rank dies, --wait kills the others. --kill-on-bad-exit would send TERM, which only asks them to save.
srun --wait=5 mpirift run "$config"
status=$?

if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < ${MPIRIFT_MAX_RESTARTS:-20})); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
