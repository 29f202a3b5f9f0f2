"""Runs the cases of tests/reference through `replay`."""

from harness import REFERENCE
from reference.cases import Case, read_safetensors

CASES = {path.stem: Case(path) for path in sorted(REFERENCE.glob("cases/*.safetensors"))}


def expect_case(replay, name, folder, *flags, ranks=None, precision=None):
    case, inputs, outputs = CASES[name], folder / "in.safetensors", folder / "out.safetensors"
    case.expand(inputs, precision or "fp32")
    flags += (f"--precision={precision}",) if precision else ()
    replay(inputs, outputs, *flags, ranks=ranks)
    passed, summary = case.compare(read_safetensors(outputs)[0], precision or "fp32")
    print(summary)
    assert passed, summary
