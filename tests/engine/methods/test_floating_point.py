"""Results at the limits of floating-point arithmetic."""

import json
import os
import platform
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.scenarios import simulate_additive
from raid_engine import analyze

SAMPLER = {"chains": 2, "burn_in": 200, "draws": 100}
ANALYZE_PROGRAM = """
import json, sys, pandas, raid_engine
result = raid_engine.analyze(pandas.read_pickle(sys.argv[1]), json.loads(sys.argv[2]))
print(result.model_dump_json())
"""
AVX2_ENVIRONMENT = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}


def test_densities_integrate_to_one_when_the_range_is_a_few_float_spacings():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, 2, (200, 2)), columns=["a", "b"])
    frame["y"] = 1e12 + 0.001 * (rng.integers(0, 5, 200) + 3 * frame.a * frame.b)
    spec = {"response": "y", "method": "raid", "sampler": SAMPLER, "sets": [["a", "b"]]}
    result = analyze(frame, spec | {"types": {"y": "continuous"}}, threads=1)
    [predictive] = [row.predictive for row in result.interactions]
    spacing = np.spacing(1e12)
    for cell in predictive.cells:
        assert np.sum(cell.density) * spacing == pytest.approx(1, abs=0.1)


def test_verdicts_agree_between_avx2_and_this_machines_instructions(tmp_path):
    """On a machine with AVX-512, the two runs sum in different orders and so differ in draws."""
    if platform.machine() != "x86_64":
        pytest.skip("needs an x86-64 processor")
    frame = simulate_additive(np.random.default_rng(0), "curved", rows=400, covariates=12, pair=0.7)
    frame.to_pickle(path := tmp_path / "table.pickle")
    spec = {"response": "y", "sampler": SAMPLER}
    command = [sys.executable, "-c", ANALYZE_PROGRAM, path, json.dumps(spec)]
    avx2 = json.loads(subprocess.check_output(command, env=os.environ | AVX2_ENVIRONMENT))
    native = analyze(frame, spec).model_dump(mode="json")

    def collect_findings(result):
        rows = [row for row in result["interactions"] if row["p_adjusted"] < 0.5]
        verdicts = {tuple(row["variables"]): (row["verdict"], row["affects"]) for row in rows}
        return verdicts, np.log([row["p_adjusted"] for row in rows])

    (verdicts, log_p), (avx2_verdicts, avx2_log_p) = map(collect_findings, (native, avx2))
    assert verdicts and verdicts == avx2_verdicts
    assert log_p == pytest.approx(avx2_log_p, rel=0.01)
