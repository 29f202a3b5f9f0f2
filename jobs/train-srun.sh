#!/usr/bin/env bash
# Trains on several nodes under srun, and requeues itself until the run is finished.
#
#   sbatch --nodes=4 jobs/train-srun.sh runs/faces --cfg=stylegan2 --data=faces.h5
#
# The first argument is the run's folder; the rest go to `ganglion train`. Adapt the lines below
# to your site, with a task for each GPU. docs/clusters.md explains them.
#SBATCH --job-name=ganglion --time=24:00:00
#SBATCH --nodes=2 --ntasks-per-node=4 --gpus-per-node=4 --cpus-per-task=8
#SBATCH --signal=USR1@300 --requeue --open-mode=append
set -u
# module load openmpi hdf5 cuda cudnn nccl
ganglion=${GANGLION:-build/ganglion}
run=${1:?the first argument is the folder of the run}
shift

before=$(readlink "$run/latest.h5")
srun --mpi=pmix --kill-on-bad-exit=1 --cpus-per-task="$SLURM_CPUS_PER_TASK" \
    "$ganglion" train --outdir="$run" "$@"
status=$?

# 75 means saved and stopped early. A run that failed goes again only if it had got further.
if ((status == 75)) || [[ $status != 0 && $(readlink "$run/latest.h5") != "$before" ]]; then
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
