"""Which GPU a rank takes, what it says when it has none, failures of NCCL, and doctor."""

import subprocess

import pytest

from harness import BUILD, Program
from rig_harness import OnRig, counts, needs_rig

BENCH = "bench --cfg=stylegan2 --resolution=8 --batch=4 --cbase=64 --cmax=8 --z-dim=8 --w-dim=8"
BENCH = [*BENCH.split(), "--map-depth=1", "--threads=1"]
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


class OneGpuEach(OnRig):
    """As under a launcher that shows each task one GPU, here the last first."""

    def command(self, *args, ranks=None):
        words = super().command(*args, ranks=ranks)
        at = words.index(str(self.path))
        script = 'CUDA_VISIBLE_DEVICES=$((7 - OMPI_COMM_WORLD_RANK)) exec "$@"'
        return [*words[:at], "sh", "-c", script, "sh", *words[at:]]


def contexts(report, ranks):
    return [counts(report, rank)["contexts"] for rank in range(ranks)]


@pytest.mark.parametrize("ranks", [None, 2])
def test_cuda_without_a_gpu_is_refused(ganglion, ranks):
    ganglion.refuses(*BENCH, "--device=cuda", ranks=ranks, env=NO_GPU, saying="--device=cpu")


def test_auto_without_a_gpu_says_that_it_took_the_cpu(ganglion):
    assert "Taking the CPU" in ganglion(*BENCH, env=NO_GPU).stdout


def test_the_program_links_no_nvidia_library():
    libraries = subprocess.check_output(["ldd", BUILD / "ganglion"], text=True)
    assert "libmpi" in libraries
    assert not any(name in libraries for name in ("libcuda", "libcudnn", "libcublas", "libnccl"))


def test_a_module_that_does_not_load_is_named(ganglion, tmp_path):
    module = tmp_path / "module.so"
    module.write_text("not a library")
    env = {"GANGLION_CUDA_MODULE": str(module)}
    ganglion.refuses(*BENCH, "--device=cuda", env=env, saying=str(module))


@needs_rig
@pytest.mark.parametrize(
    ("kind", "visible", "expected"),
    [(OnRig, "0,1,2,3", [0, 1, 2]), (OnRig, "5,3,6", [5, 3, 6]), (OneGpuEach, "", [7, 6, 5])],
)
def test_a_rank_opens_a_context_on_its_own_gpu_alone(kind, visible, expected, tmp_path):
    program = kind("ganglion", dry=1, report=tmp_path / "counts")
    program(*BENCH, ranks=3, env={"CUDA_VISIBLE_DEVICES": visible})
    assert contexts(tmp_path / "counts", 3) == [[gpu] for gpu in expected]


@needs_rig
@pytest.mark.parametrize(
    ("visible", "saying"), [("0,1", "3 ranks but has 2 visible GPUs"), ("4", "share one GPU")]
)
def test_too_few_gpus_are_refused_before_any_is_touched(visible, saying, tmp_path):
    program = OnRig("ganglion", dry=1, report=tmp_path / "counts")
    program.refuses(*BENCH, ranks=3, env={"CUDA_VISIBLE_DEVICES": visible}, saying=saying)
    written = [int(path.suffix[1:]) for path in tmp_path.glob("counts.*") if path.stat().st_size]
    assert written  # mpirun ends the others once the first has failed
    assert all(counts(tmp_path / "counts", rank)["contexts"] == [] for rank in written)


@needs_rig
@pytest.mark.parametrize(
    ("settings", "flags", "saying"),
    [
        ({"fault": "old-driver"}, [], "update the driver"),
        ({"fault": "nccl-start"}, [], "NCCL_DEBUG=INFO"),
        ({"memory_mib": 1}, ["--memory=1G"], "lower --memory"),
    ],
)
def test_a_failure_at_the_start_gives_one_message(settings, flags, saying):
    OnRig("ganglion", dry=1, **settings).refuses(*BENCH, *flags, ranks=2, saying=saying)


@needs_rig
@pytest.mark.parametrize(
    ("fault", "saying"), [("nccl-error:5", "NCCL failed"), ("nccl-stall:5", "has stalled")]
)
def test_a_failure_of_nccl_ends_all_ranks(fault, saying, tmp_path):
    limit = "--watchdog=2" if "stall" in fault else "--watchdog=600"
    program = OnRig("ganglion", dry=1, fault=fault)
    result = program(*BENCH, limit, ranks=2, status=1, timeout=120, cwd=tmp_path)
    assert saying in result.stderr


@needs_rig
def test_doctor_passes_on_two_gpus(tmp_path):
    output = OnRig("ganglion")("doctor", f"--outdir={tmp_path}", ranks=2).stdout
    for row in "GPU 0", "GPU 1", "GB/s", "pass  ops in bf16", "pass  files":
        assert row in output
    assert list(tmp_path.iterdir()) == []


def test_doctor_goes_on_after_a_failure_and_gives_the_cure(ganglion, tmp_path):
    (tmp_path / "file").touch()
    flags = ["--device=cpu", f"--outdir={tmp_path}/file/below"]
    output = ganglion.refuses("doctor", *flags, ranks=2, saying="1 of 5 checks failed").stdout
    assert "FAIL  files" in output
    assert "--outdir must be writable" in output
    assert "pass  all-reduce" in output


def test_doctor_finds_a_wrong_launch(tmp_path):
    env = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    result = Program(BUILD / "ganglion")("doctor", env=env, cwd=tmp_path, status=1)
    assert "FAIL  launch" in result.stdout
    assert "srun --mpi=pmix" in result.stdout
