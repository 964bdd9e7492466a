#!/bin/bash
# Run an analysis under PBS Professional or OpenPBS, and submit it again until it is done:
#     qsub -v CONFIG=config.ini jobscripts/pbs.sh
# PBS gives no warning of the time limit, so set [run] wall_time in the configuration to the walltime below.
# Change the resources here, not on qsub's command line: the next job is submitted from this file alone.
#PBS -N mpirift
#PBS -l select=4:ncpus=128:mpiprocs=128
#PBS -l walltime=04:00:00
#PBS -j oe
#PBS -V

: "${CONFIG:?usage: qsub -v CONFIG=config.ini pbs.sh}"
script=$(realpath "$0")
cd "$PBS_O_WORKDIR" || exit

# Load your site's MPI module and activate mpirift's environment here.

mpiexec -n $(($(wc -l < "$PBS_NODEFILE"))) mpirift run "$CONFIG"
status=$?

if ((status == 75 && ${MPIRIFT_RESTARTS:-0} < ${MPIRIFT_MAX_RESTARTS:-20})); then
    MPIRIFT_RESTARTS=$((${MPIRIFT_RESTARTS:-0} + 1)) qsub "$script"
fi
exit $status
