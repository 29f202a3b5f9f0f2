#!/usr/bin/env bash
# Proves the CUDA backend on a real card, in under 8 minutes. It goes on after a failure, and writes
# one result file, with a verdict for each step and then all that the steps printed.
set -uo pipefail

usage() {
    cat <<END
usage: tests/gpu.sh [OPTION]...
  --from=DIR        a build folder, or a bundle with env.sh and bin/. Default: build
  --out=FILE        default: gpu-results.txt
  --ranks=N         default: one for each GPU, up to 8
  --stylegan3=DIR   a checkout of the original, to time beside us
  --python=PROGRAM  with NumPy for the reference cases, and PyTorch for the original
  --rehearse        tiny sizes, for: tests/cuda-on-host tests/gpu.sh --rehearse
END
}

tests=$(cd "$(dirname "$0")" && pwd)
from=${GANGLION_BUILD:-$tests/../build} out=gpu-results.txt ranks='' original='' rehearse=''
python=python3
for word; do
    case $word in
    --from=*) from=${word#*=} ;;
    --out=*) out=${word#*=} ;;
    --ranks=[1-9] | --ranks=[1-9][0-9]) ranks=${word#*=} ;;
    --stylegan3=*) original=${word#*=} ;;
    --python=*) python=${word#*=} ;;
    --rehearse) rehearse=1 ;;
    --help) usage && exit 0 ;;
    *) echo "tests/gpu.sh: cannot use '$word'" >&2 && usage >&2 && exit 2 ;;
    esac
done

if [[ -f $from/env.sh ]]; then
    # shellcheck source=/dev/null
    source "$from/env.sh"
    from=$from/bin
fi
if [[ ! -x $from/ganglion ]]; then
    echo "tests/gpu.sh: $from has no ganglion. Build first, or give --from." >&2
    exit 2
fi
: >"$out" || exit 2
from=$(cd "$from" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export PATH=$from:$from/unit:$PATH GANGLION_BUILD=$from work tests python

if [[ -z $ranks ]]; then
    ranks=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU')
    [[ -v CUDA_VISIBLE_DEVICES ]] && ranks=$(tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | wc -l)
    ranks=$((ranks < 1 ? 1 : ranks > 8 ? 8 : ranks))
fi
export launch="mpirun --oversubscribe --bind-to none -n $ranks"
((ranks > 1)) || launch=

export small='--cfg=stylegan2 --device=cuda --batch=16 --cbase=2048 --cmax=64' cases='*' steps=100
large=(--resolution=1024 --batch=4 --aug=ada)
deadline=460 patience=1
if [[ $rehearse ]]; then
    small='--cfg=stylegan2 --device=cuda --batch=4 --cbase=64 --cmax=8 --z-dim=8 --w-dim=8'
    small+=' --map-depth=1 --aug=noaug' cases=stylegan2 steps=1
    large=(--resolution=8 --batch=4 --cbase=64 --cmax=8 --map-depth=1 --aug=noaug)
    deadline=4600 patience=10
fi

verdict() {
    printf '%-5s %-28s %s\n' "$@" | tee -a "$work/verdicts"
}

# step NAME SECONDS COMMAND...: the command may be a function of this file. Status 77 is a skip.
step() {
    local name=$1 limit=$(($2 * patience)) begun=$SECONDS status=0
    shift 2
    ((limit <= deadline - SECONDS)) || limit=$((deadline - SECONDS))
    ((limit > 0)) || { verdict FAIL "$name" "no time was left" && return; }
    timeout --kill-after=5 "$limit" bash -ec '"$@"' step "$@" </dev/null >"$work/step" 2>&1 ||
        status=$?
    { printf '\n===== %s\n' "$name" && cat "$work/step"; } >>"$work/log"
    case $status in
    0) verdict pass "$name" "$((SECONDS - begun)) s" ;;
    77) verdict skip "$name" "$(tail -n 1 "$work/step")" ;;
    124 | 137) verdict FAIL "$name" "stopped after $limit s" ;;
    *) verdict FAIL "$name" "status $status" ;;
    esac
}

needs() {
    command -v "$1" >/dev/null || { echo "needs $1" && exit 77; }
}

machine() {
    date -u && ganglion --version
    needs nvidia-smi
    nvidia-smi
}

doctor() {
    $launch ganglion doctor --device=cuda --outdir="$work"
}

op_suite() {
    needs test_ops
    for precision in fp32 fp16; do
        test_ops --device=cuda --precision=$precision >"$work/ops" || { cat "$work/ops" && exit 1; }
    done
}

reference_cases() {
    "$python" -c 'import numpy' || { echo "needs a --python with NumPy" && exit 77; }
    # shellcheck disable=SC2086 # $cases is a pattern
    "$python" "$tests/reference/cases.py" check "$launch replay {in} {out} --device=cuda" \
        "$tests"/reference/cases/$cases.safetensors
}

# Races and barriers are checked in our kernels alone, as the libraries' give false alarms.
sanitize() {
    needs compute-sanitizer
    local only=(--kernel-name kns=_GLOBAL__N_ --kernel-name kns=map_)
    [[ $1 != memcheck ]] || only=()
    compute-sanitizer --tool "$1" "${only[@]}" --report-api-errors no --error-exitcode 1 \
        ganglion doctor --device=cuda --outdir="$work"
}

# shellcheck disable=SC2086 # $small is a list of flags
flat_memory() {
    local json pattern='"gpu_bytes_in_use":\[([0-9]+),([0-9]+)\]'
    json=$($launch ganglion bench $small --resolution=8 --iterations=$steps --json | tr -d ' \n')
    [[ $json =~ $pattern ]]
    echo "In use on the GPU: ${BASH_REMATCH[1]} bytes after one step, ${BASH_REMATCH[2]} at the end"
    ((BASH_REMATCH[2] <= BASH_REMATCH[1]))
}

# One run goes straight through as CUDA Graphs. The other stops, goes on, and uses neither graphs
# nor overlap.
# shellcheck disable=SC2086
continued_run() {
    { printf '\0\0\10\3\0\0\0\100\0\0\0\10\0\0\0\10' && head -c 4096 /dev/urandom; } >"$work/a-idx3-ubyte"
    ganglion pack "$work/a-idx3-ubyte" "$work/data.h5"
    local train="$launch ganglion train $small --data=$work/data.h5 --metrics=none"
    local end=0.32 stop=0.112
    ((steps > 1)) || end=0.012 stop=0.004
    $train --outdir="$work/straight" --kimg=$end
    $train --outdir="$work/continued" --kimg=$stop --cuda-graphs=0 --overlap=0
    $train --outdir="$work/continued" --kimg=$end --cuda-graphs=0 --overlap=0
    for run in straight continued; do
        ganglion export "$work/$run" "$work/all.safetensors"
        header=$(($(od -An -tu8 -N8 "$work/all.safetensors") + 8)) # it has the flags, which differ
        tail -c +$((header + 1)) "$work/all.safetensors" >"$work/$run.weights"
    done
    cmp "$work/straight.weights" "$work/continued.weights"
}
export -f needs machine doctor op_suite reference_cases sanitize flat_memory continued_run

step machine 10 machine
step doctor 45 doctor
step "op suite" 40 op_suite
step "reference cases" 120 reference_cases
for tool in memcheck racecheck synccheck; do
    step "$tool" 40 sanitize $tool
done
step "flat memory" 30 flat_memory
step "continued run" 60 continued_run
for cfg in stylegan2 stylegan3-t stylegan3-r; do
    step "profile of $cfg" 45 ganglion bench --cfg=$cfg --device=cuda "${large[@]}" --profile
    [[ $rehearse ]] && break
done
if [[ $original ]]; then
    step "beside the original" 300 "$python" "$tests/bench/compare.py" --device=cuda --rounds=1 \
        --python="$python" --stylegan3="$original" stylegan2 -- --cbase=32768 --cmax=512 \
        --map-depth=8 "${large[@]}" --aug=noaug
else
    verdict skip "beside the original" "needs --stylegan3"
fi

cat "$work/verdicts" "$work/log" >"$out"
echo "The results are in $out ($SECONDS s)."
! grep -q ^FAIL "$work/verdicts"
