#!/bin/bash
# The share of each tick that a very small pix2pix waits for encoded pairs, on 2 ranks: as it is,
# and with 20 ms added to every read. Further flags go to `train`.
#   tests/bench/data_wait.sh FOLDER_WITH_A_AND_B [FLAGS]
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
ganglion=${GANGLION_BUILD:-$root/build}/ganglion
pairs=${1:?a folder with A/ and B/}
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cc -D_GNU_SOURCE -shared -fPIC "$root/tests/bench/slow_reads.c" -o "$work/slow_reads.so"
"$ganglion" pack "$pairs" "$work/pairs.h5" --layout=paired --store=encoded

for reads in plain slow; do
    preload=
    [[ $reads == slow ]] && preload=$work/slow_reads.so
    mpirun -n 2 --bind-to none env LD_PRELOAD="$preload" "$ganglion" train --cfg=pix2pix --ngf=4 \
        --ndf=4 --batch=16 --kimg=1.28 --tick=0.32 --metrics=none --data="$work/pairs.h5" \
        --outdir="$work/$reads" "$@" >/dev/null
    echo "$reads reads, data_wait by tick: $(grep -oP '"data_wait": *\K[^,}]+' \
        "$work/$reads/stats.jsonl" | xargs printf '%.4f ')"
done
