#!/usr/bin/env bash
# Proves the CUDA backend on a real card, in ten minutes. The stages come in the order of their
# worth. Each has a share of the time, and gets what the earlier ones left. It goes on after a
# failure, and all output reaches the result file at once, so a run that is cut short loses nothing.
set -uo pipefail

usage() {
    cat <<END
usage: tests/gpu.sh [OPTION]...
  --from=DIR        a build folder, or a bundle with env.sh and bin/. Default: build
  --out=NAME.txt    default: gpu-results.txt. Beside it go NAME-doctor.json, NAME-tuning.json
                    and NAME-sheet.png
  --only=STAGE,...  of ${stages[*]}. Default: all
  --minutes=N       for all that is run. Default: 10
  --ranks=N         default: one for each GPU, up to 8
  --data=FILE.h5    pictures to train on. Default: a data set beside the bundle, or else noise
  --stylegan3=DIR   a checkout of the original, to time beside us
  --python=PROGRAM  with NumPy for the reference cases, and PyTorch for the original
  --rehearse        at tiny sizes on the rig, which needs no GPU
END
}

refuse() {
    echo "tests/gpu.sh: $*" >&2
    exit 2
}

stages=(doctor speed models training sanitizers)
declare -A share=([doctor]=25 [speed]=35 [models]=16 [training]=14 [sanitizers]=10)

tests=$(cd "$(dirname "$0")" && pwd)
from=${GANGLION_BUILD:-$tests/../build} out=gpu-results.txt python=python3
only='' minutes='' ranks='' data='' original='' rehearse=''
for word; do
    case $word in
    --from=*) from=${word#*=} ;;
    --out=*) out=${word#*=} ;;
    --only=?*) only=${word#*=} ;;
    --minutes=[1-9] | --minutes=[1-9][0-9]) minutes=${word#*=} ;;
    --ranks=[1-9] | --ranks=[1-9][0-9]) ranks=${word#*=} ;;
    --data=*) data=${word#*=} ;;
    --stylegan3=*) original=${word#*=} ;;
    --python=*) python=${word#*=} ;;
    --rehearse) rehearse=1 ;;
    --help) usage && exit 0 ;;
    *) refuse "cannot use '$word'"$'\n'"$(usage)" ;;
    esac
done

[[ -z $only ]] || IFS=, read -ra stages <<<"$only"
shares=0
for stage in "${stages[@]}"; do
    [[ $stage && ${share[$stage]:-} ]] || refuse "there is no stage '$stage'. --help lists them."
    shares=$((shares + share[$stage]))
done
[[ -x $from/ganglion || -f $from/env.sh ]] ||
    refuse "$from has no ganglion. Build first, or give --from."
[[ -z $data || -f $data ]] || refuse "$data is not a file. Give a data set that pack wrote."
[[ -z $original || -f $original/train.py ]] ||
    refuse "$original has no train.py. Copy it there from the top of the original's checkout."

if [[ $rehearse && ${GANGLION_CUDA_MODULE:-} != *rig* ]]; then
    [[ -f $from/env.sh ]] || export GANGLION_BUILD=$from
    exec "$tests/cuda-on-host" "$0" "$@" --from="$from"
fi
from=$(cd "$from" && pwd)
if [[ -f $from/env.sh ]]; then
    # shellcheck source=/dev/null
    source "$from/env.sh" || exit 2
    [[ $data ]] || data=$(compgen -G "$from/../*.h5" | head -n 1)
    from=$from/bin
fi

: >"$out" || exit 2
work=$(mktemp -d) stem=${out%.txt}
rm -f "$stem"-{doctor.json,tuning.json,sheet.png}
trap 'jobs -pr | xargs -r kill; wait; rm -rf "$work"' EXIT
export PATH=$from:$from/unit:$PATH GANGLION_BUILD=$from
export XDG_CACHE_HOME=$work/cache TORCH_EXTENSIONS_DIR=$work/plugins # as on a first start
export CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr NCCL_DEBUG=WARN NCCL_DEBUG_FILE=/dev/stderr

if [[ -z $ranks ]]; then
    ranks=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU')
    [[ -v CUDA_VISIBLE_DEVICES ]] && ranks=$(tr , '\n' <<<"$CUDA_VISIBLE_DEVICES" | wc -l)
    ranks=$((ranks < 1 ? 1 : ranks > 8 ? 8 : ranks))
fi
launch="mpirun --oversubscribe --bind-to none -n $ranks"
((ranks > 1)) || launch=
export tests work stem python data original rehearse launch ranks

verdict() {
    printf '%-5s %-36s %s\n' "$@" | tee -a "$work/verdicts" "$out"
}

# step NAME SECONDS FUNCTION [ARGUMENT]...: runs a function of gpu-steps.sh, which ends at its first
# error. Status 77 is a skip. SECONDS grows with the stage's time, and is cut to what it has left.
step() {
    local name=$1 limit=$(($2 * seconds * 100 / (600 * shares))) begun=$SECONDS status=0
    local left=$((deadline - SECONDS))
    shift 2
    ((left > 3)) || { verdict late "$name" "no time was left for it: --only=$stage" && return; }
    ((limit <= left)) || limit=$left
    printf '\n===== %s\n' "$name" >>"$out"
    # shellcheck disable=SC2016 # for the inner shell
    timeout --kill-after=3 "$limit" env limit="$limit" bash -eo pipefail \
        -c 'source "$tests/gpu-steps.sh" && "$@"' step "$@" </dev/null >>"$out" 2>&1 &
    wait $! || status=$?
    if ((status == 0)); then
        verdict pass "$name" "$((SECONDS - begun)) s"
    elif ((status == 77)); then
        verdict skip "$name" "$(tail -n 1 "$out")"
    elif ((SECONDS - begun < limit)); then
        verdict FAIL "$name" "status $status"
    elif ((limit == left)); then
        verdict late "$name" "stopped after $limit s: --only=$stage"
    else
        verdict FAIL "$name" "stopped after $limit s"
    fi
}

doctor_stage() {
    step "machine" 10 machine
    step "doctor" 150 doctor
}

speed_stage() {
    step "profile of stylegan2" 90 profile stylegan2
    step "profile of stylegan3-t" 90 profile stylegan3-t
    step "stylegan2 beside the original" 180 beside stylegan2
    step "profile of stylegan3-r" 90 profile stylegan3-r
    step "stylegan3-t beside the original" 120 beside stylegan3-t
    step "stylegan2 beside it, both in TF32" 120 beside stylegan2 --tf32
}

models_stage() {
    step "StyleGAN's cases in fp16" 40 reference_cases fp16 'stylegan*' 'ada*'
    step "the other cases in tf32" 40 reference_cases tf32 '!(stylegan*|ada*)'
    step "all cases in fp32" 60 reference_cases fp32 '*'
    ((ranks == 1)) || step "cases in bands" 20 in_bands
    for cfg in r3gan pix2pix cyclegan lightweight alexnet-bn vgg-a; do
        step "$cfg at its own size" 30 own_size $cfg
    done
    for precision in fp16 tf32 fp32 bf16; do
        step "op suite in $precision" 30 op_suite $precision
    done
}

training_stage() {
    step "continued run" 45 continued_run
    step "flat memory" 20 flat_memory
    step "training" 600 training
}

sanitizers_stage() {
    for tool in memcheck racecheck synccheck; do
        step $tool 60 sanitize $tool
    done
}

# The original compiles its kernels for minutes, so that starts now.
if [[ $original && -z $rehearse && ${stages[*]} == *speed* ]]; then
    timeout 600 flock "$work/plugins.lock" nice "$python" "$tests/bench/original.py" \
        --checkout="$original" --plugins </dev/null >"$work/plugins.log" 2>&1 &
fi

[[ $minutes ]] || minutes=$((rehearse ? 600 : 10))
seconds=$((minutes * 60 - 15)) used=0
for stage in "${stages[@]}"; do
    used=$((used + share[$stage])) deadline=$((seconds * used / shares))
    "${stage}_stage"
done

{ printf '\n===== verdicts\n' && cat "$work/verdicts"; } >>"$out"
echo "The results are in $out ($SECONDS s)."
! grep -qE '^(FAIL|late)' "$work/verdicts"
