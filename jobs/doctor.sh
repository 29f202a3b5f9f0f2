#!/usr/bin/env bash
# Checks an allocation before GPU hours are spent on it. Ask for the same nodes, tasks and GPUs as
# the training job will. Arguments go to `ganglion doctor`.
#
#   sbatch --nodes=4 jobs/doctor.sh
#SBATCH --job-name=ganglion-doctor --time=10:00
#SBATCH --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 --cpus-per-task=8
set -u
# module load openmpi hdf5 cuda cudnn nccl
exec srun --mpi=pmix --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    "${GANGLION:-build/ganglion}" doctor "$@"
