#!/usr/bin/env bash
# From a fresh machine to a picture: installs what is missing, builds, packs Fashion-MNIST and
# trains a small StyleGAN2, with a rank per GPU or else on the CPU. Run it again to continue.
# Arguments go to `ganglion train`, as in `jobs/quickstart.sh --kimg=1000`.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=jobs/setup.sh
source jobs/setup.sh

DATA=data/fashion-mnist.h5
RUN=runs/quickstart
IMAGES=train-images-idx3-ubyte.gz

count_gpus() {
    local found
    found=$(nvidia-smi --list-gpus 2>/dev/null | grep -c '^GPU') || true
    if [[ -v CUDA_VISIBLE_DEVICES ]]; then
        local visible
        IFS=, read -ra visible <<<"${CUDA_VISIBLE_DEVICES#-1}"
        found=$((found < ${#visible[@]} ? found : ${#visible[@]}))
    fi
    echo "$found"
}

# Prints the folder of Fashion-MNIST: Debian's, or else one fetched from the data's authors.
find_fashion_mnist() {
    local folder=/usr/share/datasets/fashion-mnist name
    if [[ ! -f $folder/$IMAGES ]]; then
        folder=data/fashion-mnist
        mkdir -p $folder
        for name in $IMAGES train-labels-idx1-ubyte.gz; do
            [[ -f $folder/$name ]] && continue
            say "Fetching $name"
            if ! curl --fail --silent --show-error --location --output "$folder/$name.part" \
                "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/$name"; then
                say "Put Fashion-MNIST's $name into $PWD/$folder and run this script again"
                return 1
            fi
            mv "$folder/$name.part" "$folder/$name"
        done
    fi
    echo $folder
}

# mpirun gives its ranks no time to save on Ctrl-C or SIGTERM, so those become SIGUSR1.
launch() {
    local flags=(--oversubscribe --bind-to none) status=0 pid
    ((EUID)) || flags+=(--allow-run-as-root)
    setsid mpirun "${flags[@]}" "$@" &
    pid=$!
    trap 'kill -USR1 $pid' INT TERM
    while kill -0 $pid 2>/dev/null; do wait $pid || true; done
    trap - INT TERM
    wait $pid || status=$?
    return $status
}

install_libraries dataset-fashion-mnist

ranks=$(count_gpus) device=auto
if ((ranks)); then
    configure -UGANGLION_CUDA
else
    say "No GPU here, so the CUDA backend is left out of this build"
    configure -DGANGLION_CUDA=OFF
    device=cpu
    ranks=$(($(nproc) > 1 ? 2 : 1))
fi
build
ganglion=$GANGLION_BUILD/ganglion

if [[ ! -f $DATA ]]; then
    mkdir -p data
    source=$(find_fashion_mnist)
    "$ganglion" pack "$source/$IMAGES" $DATA --resolution=32 --transform=pad
fi

launch -n "$ranks" "$ganglion" train --cfg=stylegan2 --data=$DATA --outdir=$RUN \
    --cbase=512 --cmax=32 --z-dim=64 --w-dim=64 --map-depth=2 --batch=32 --gamma=0.1 \
    --glr=0.0025 --dlr=0.0025 --aug=noaug --kimg=200 --tick=10 --snap=2 --device=$device "$@"

sheets=("$RUN"/fakes-*.png)
say "The run at a glance: $PWD/$RUN/report.html"
say "Generated clothes:   $PWD/${sheets[-1]}"
