#!/usr/bin/env bash
# Packs a folder or archive of images into a data set, with the work shared among the tasks.
# It needs no GPU. Arguments go to `ganglion pack`.
#
#   sbatch jobs/pack.sh photos/ faces.h5 --resolution=1024
#SBATCH --job-name=ganglion-pack --time=2:00:00
#SBATCH --nodes=1 --ntasks-per-node=4 --cpus-per-task=8
set -u
# module load openmpi hdf5
exec srun --mpi=pmix --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    "${GANGLION:-build/ganglion}" pack "$@"
