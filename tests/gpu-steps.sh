# shellcheck shell=bash disable=SC2154,SC2086
# The steps of tests/gpu.sh, which sets the variables that they read. $launch and the sizes below
# are lists of words.

large='--resolution=1024 --batch=4 --cbase=32768 --cmax=512'
small='--batch=16 --cbase=2048 --cmax=64'
real='--batch=32 --cbase=16384 --cmax=256 --map-depth=2 --mirror'
if [[ $rehearse ]]; then
    large='--resolution=16 --batch=4 --cbase=64 --cmax=4'
    small='--batch=4 --cbase=64 --cmax=8 --z-dim=8 --w-dim=8 --map-depth=1 --aug=noaug'
    real=$small
    export RIG_TRIALS=0 # but for doctor
fi

skip() {
    echo "needs $*"
    exit 77
}

# A rehearsal of what would take the rig minutes plans and launches it all, without arithmetic.
dry() {
    RIG_DRY=1 "$@"
}

# Packs 64 grey pictures of 8x8, which need no decoder.
pack_noise() {
    [[ ! -f $work/noise.h5 ]] || return 0
    printf '\0\0\10\3\0\0\0\100\0\0\0\10\0\0\0\10' >"$work/noise-idx3-ubyte"
    head -c 4096 /dev/urandom >>"$work/noise-idx3-ubyte"
    ganglion pack "$work/noise-idx3-ubyte" "$work/noise.h5"
}

machine() {
    date -u
    ganglion --version
    command -v nvidia-smi || skip "a card, with nvidia-smi"
    nvidia-smi
}

doctor() {
    [[ -z $rehearse ]] || large="--resolution=8 $small" RIG_TRIALS=1
    $launch ganglion doctor --device=cuda --outdir="$work" --report="$stem-doctor.json" \
        --cfg=stylegan2 $large --batch=$((4 * ranks))
}

profile() {
    dry ganglion bench --device=cuda --cfg="$1" $large --profile
}

# beside CFG [FLAG]...
beside() {
    [[ $original ]] || skip "a card, and the original's checkout as --stylegan3"
    local device=cpu depth=2
    if [[ -z $rehearse ]]; then
        flock "$work/plugins.lock" cat "$work/plugins.log"
        device=cuda
        [[ $1 != stylegan2 ]] || depth=8
    fi
    "$python" "$tests/bench/compare.py" --device=$device --rounds=1 --python="$python" \
        --stylegan3="$original" "$1" -- $large --map-depth=$depth "${@:2}"
}

# reference_cases PRECISION PATTERN...
reference_cases() {
    "$python" -c 'import numpy' || skip "a --python with NumPy"
    local precision=$1 pattern cases=()
    shopt -s extglob
    for pattern in "${@:2}"; do
        # shellcheck disable=SC2206 # a pattern
        cases+=("$tests"/reference/cases/$pattern.safetensors)
    done
    [[ -z $rehearse ]] || cases=("$(printf '%s\n' "${cases[@]}" | grep -m 1 -E 'resnet|stylegan2')")
    printf '%s\0' "${cases[@]}" | xargs -0 -n 1 -P $((ranks > 1 ? 1 : 4)) \
        "$python" "$tests/reference/cases.py" check --precision="$precision" \
        "$launch replay {in} {out} --device=cuda --precision=$precision --nobench --bands=${bands:-1}"
}

in_bands() {
    bands=$ranks reference_cases fp32 cyclegan pix2pix stylegan2
}

# The start checks each kernel at its real shape, and bench fails on a loss that is not finite.
own_size() {
    local classes=
    [[ $1 != @(alexnet|vgg)* ]] || classes=--classes=1000
    dry $launch ganglion bench --device=cuda --cfg="$1" $classes --nobench --iterations=4
}

# Prints what failed, and the totals.
op_suite() {
    command -v test_ops || skip "test_ops, from a build with -DGANGLION_TESTS=ON"
    "${@:2}" test_ops --device=cuda --precision="$1" ${rehearse:+--only=dense} 2>&1 |
        grep --line-buffered -vE '^\[ +(RUN|OK) +\]'
}

# One run goes straight through as CUDA Graphs. The other stops, goes on, and uses neither graphs
# nor overlap.
continued_run() {
    pack_noise
    local end=0.32 stop=0.112 run header
    [[ -z $rehearse ]] || end=0.008 stop=0.004
    train() {
        $launch ganglion train --device=cuda --cfg=stylegan2 $small --data="$work/noise.h5" \
            --metrics=none "$@"
    }
    train --outdir="$work/straight" --kimg=$end
    train --outdir="$work/continued" --kimg=$stop --cuda-graphs=0 --overlap=0
    train --outdir="$work/continued" --kimg=$end --cuda-graphs=0 --overlap=0
    for run in straight continued; do
        ganglion export "$work/$run" "$work/$run.safetensors"
        header=$(($(od -An -tu8 -N8 "$work/$run.safetensors") + 8)) # it has the flags, which differ
        tail -c +$((header + 1)) "$work/$run.safetensors" >"$work/$run.weights"
    done
    cmp "$work/straight.weights" "$work/continued.weights"
}

flat_memory() {
    local json pattern='"gpu_bytes_in_use":\[([0-9]+),([0-9]+)\]'
    json=$(dry $launch ganglion bench --device=cuda --cfg=stylegan2 $small --resolution=8 \
        --iterations=100 --json | tr -d ' \n')
    [[ $json =~ $pattern ]]
    echo "In use on the GPU: ${BASH_REMATCH[1]} bytes after one step, ${BASH_REMATCH[2]} at the end"
    ((BASH_REMATCH[2] <= BASH_REMATCH[1]))
}

# Trains for most of the time that the step has, and keeps a sheet of the result.
training() {
    [[ $data ]] || { pack_noise && data=$work/noise.h5; }
    local length grid=8x4 seeds=0-31 status=0
    length=--time-limit=$(date -ud @$((limit > 60 ? limit - 15 : limit * 3 / 4)) +%T)
    [[ -z $rehearse ]] || length='--kimg=0.004 --metrics=none' grid=2x1 seeds=0-1
    $launch ganglion train --device=cuda --cfg=stylegan2 $real --data="$data" \
        --outdir="$work/run" $length || status=$?
    cp "$work/run/tuning.json" "$stem-tuning.json"
    ((status == 0 || status == 75))
    ganglion generate --device=cuda --network="$work/run" --seeds=$seeds --grid=$grid \
        --outdir="$work/sheet"
    cp "$work/sheet/grid.png" "$stem-sheet.png"
}

# In our kernels alone: the libraries' are slow to check, and give false alarms.
sanitize() {
    [[ -z $rehearse ]] || skip "a card"
    command -v compute-sanitizer || skip "compute-sanitizer"
    op_suite fp16 compute-sanitizer --tool "$1" --kernel-name kns=_GLOBAL__N_ \
        --kernel-name kns=map_ --report-api-errors no --error-exitcode 1
}
