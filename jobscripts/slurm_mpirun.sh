#!/bin/bash
# Run an analysis under mpirun, and requeue it until it is done:
#     sbatch jobscripts/slurm_mpirun.sh config.ini
# The job inherits the environment that it is submitted from. Options to sbatch override those below.
#SBATCH --job-name=mpirift
#SBATCH --ntasks=512
#SBATCH --time=04:00:00
#SBATCH --mem-per-cpu=1800M
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

config=${1:?usage: sbatch slurm_mpirun.sh CONFIG}

# Load your site's MPI module and activate mpirift's environment here.

# Slurm's warning reaches only this shell. USR1 is the one signal that every mpirun passes on without killing.
trap 'interrupted=1; kill -USR1 "$launcher"' USR1
mpirun -n "$SLURM_NTASKS" mpirift run "$config" &
launcher=$!
interrupted=1
while ((interrupted)); do
    interrupted=0
    wait "$launcher"
    status=$?
done

if ((status == 75 && ${SLURM_RESTART_COUNT:-0} < ${MPIRIFT_MAX_RESTARTS:-20})); then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
