#!/usr/bin/env bash
# Two nodes made of network namespaces, joined by one link. Needs root.
#
#   tests/cluster/two-nodes.sh FOLDER COMMAND...
#
# Runs COMMAND on nodeA, where mpirun reaches nodeB as 10.77.0.2 and `ip link set toB down` cuts the
# link. When it ends, so does every process that it started.
set -euo pipefail
if (($$ != 1)); then
    exec unshare --net --mount --uts --pid --fork --kill-child --mount-proc "$0" "$@"
fi
folder=$(realpath "$1")
shift

mount -t tmpfs none /run     # for the namespace's name
mount -t tmpfs none /dev/shm # killed ranks leave their segments behind
hostname nodeA
ip netns add B
ip link add toB type veth peer name toA netns B
ip address add 10.77.0.1/24 dev toB
ip -n B address add 10.77.0.2/24 dev toA
for device in lo toB; do ip link set $device up; done
for device in lo toA; do ip -n B link set $device up; done

# Stands in for ssh: drops its options and the host, and runs the rest on nodeB.
cat >"$folder/to-nodeB" <<'END'
#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
shift
exec ip netns exec B unshare --uts sh -c "hostname nodeB; $*"
END
chmod +x "$folder/to-nodeB"
export OMPI_MCA_plm_rsh_agent=$folder/to-nodeB PRTE_MCA_plm_ssh_agent=$folder/to-nodeB
export {OMPI_MCA_btl_tcp,OMPI_MCA_oob_tcp,PRTE_MCA_prte}_if_include=10.77.0.0/24
"$@"
