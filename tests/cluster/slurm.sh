#!/usr/bin/env bash
# A real Slurm with two nodes of two pretend GPUs, in namespaces of its own. Needs root.
#
#   tests/cluster/slurm.sh FOLDER COMMAND...
#
# Runs COMMAND on the login node. When it ends, so does every daemon and job.
set -euo pipefail
if (($$ != 1)); then
    exec unshare --net --mount --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi
folder=$(realpath "$1")
shift
mkdir -p "$folder"/{state,spool,tmp-n1,tmp-n2}

ip link set lo up
ip address add 127.0.0.2/8 dev lo # with one address alone, getaddrinfo fails
echo '127.0.0.1 localhost login n1 n2' >"$folder/hosts"
mount --bind "$folder/hosts" /etc/hosts
mount -t tmpfs none /sys/fs/cgroup # Slurm then uses no cgroups
mount -t tmpfs none /dev/shm       # killed ranks leave their segments behind
hostname login

(umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")
mknod "$folder/gpu0" c 1 3
mknod "$folder/gpu1" c 1 5
echo "Name=gpu File=$folder/gpu[0-1]" >"$folder/gres.conf"
echo CgroupPlugin=cgroup/v1 >"$folder/cgroup.conf"
export SLURM_CONF=$folder/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=login(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$folder/munge.sock,cred_expire=5
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool/%n
TmpFS=$folder/tmp-%n
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
MailProg=/bin/true
KillWait=10
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=n1 NodeAddr=127.0.0.1 Port=17001 CPUs=32 Gres=gpu:2
NodeName=n2 NodeAddr=127.0.0.1 Port=17002 CPUs=32 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES GraceTime=10
PartitionName=urgent Nodes=ALL PriorityTier=2
END

await() {
    for _ in $(seq 300); do
        "$@" && return
        sleep 0.2
    done
    echo "Slurm did not start: see the logs in $folder" >&2
    exit 1
}

nodes_are_idle() {
    [[ $(sinfo --noheader --partition=main --states=idle --format=%D 2>/dev/null) == 2 ]]
}

munged --foreground --force --socket="$folder/munge.sock" --key-file="$folder/munge.key" \
    --pid-file="$folder/munged.pid" --seed-file="$folder/seed" &>"$folder/munged.log" &
await test -S "$folder/munge.sock"
slurmctld -D -c &>"$folder/slurmctld.log" &
for node in n1 n2; do
    unshare --uts sh -c "hostname $node && exec slurmd -D -N $node" &>"$folder/$node.log" &
done
await nodes_are_idle
"$@"
