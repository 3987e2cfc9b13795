"""Compiling kernels before a run needs them, and only once."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.stack import TIMEOUT_SECONDS, wait_until

KERNEL_PROGRAM = """
import json, pathlib, sys, time
from raid_engine.compute.jit import kernel
from raid_engine.compute.runtime import Runtime

@kernel
def add_one(value):
    return value + 1

def record_stage(stage, _fraction):
    stages.append(stage)
    if stage == "compile":  # both processes miss the cache before either takes the lock
        pathlib.Path(f"{sys.argv[1]}.missed").touch()
        while len(list(pathlib.Path().glob("*.missed"))) < 2:
            time.sleep(0.01)

stages = []
with Runtime(record_stage).stage("sampler"):
    assert add_one(1) == 2
print(json.dumps([add_one.stats.cache_misses.total(), stages]))
"""
UNCALLED_KERNELS_PROGRAM = """
import gc, pkgutil, importlib
from numba.core.registry import CPUDispatcher
import raid_engine
from raid_worker import warm_up

warm_up.run_sample_analyses()
for module in pkgutil.walk_packages(raid_engine.__path__, "raid_engine."):
    if not module.name.endswith("_process"):
        importlib.import_module(module.name)
dispatchers = [each for each in gc.get_objects() if type(each) is CPUDispatcher]
kernels = [each for each in dispatchers if each.stats.cache_path]
assert kernels
# A kernel that another one calls is cached within its caller.
callees = {name for each in dispatchers for name in each.py_func.__code__.co_names}
print(*{each.__name__ for each in kernels if not each.overloads} - callees)
"""


def test_one_of_two_processes_compiles_a_kernel_and_both_report_the_stage(tmp_path):
    (tmp_path / "program.py").write_text(KERNEL_PROGRAM)
    options = {"cwd": tmp_path, "stdout": subprocess.PIPE}
    options["env"] = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    processes = [subprocess.Popen([sys.executable, "program.py", name], **options) for name in "ab"]
    try:
        outputs = [json.loads(each.communicate(timeout=TIMEOUT_SECONDS)[0]) for each in processes]
    finally:
        for process in processes:
            process.kill()
    stages = ["sampler", "compile", "sampler"]
    assert sorted(outputs) == [[0, stages], [1, stages]]


@pytest.mark.usefixtures("compiled_kernels")
def test_sample_analyses_call_every_kernel():
    output = subprocess.check_output([sys.executable, "-c", UNCALLED_KERNELS_PROGRAM], text=True)
    assert output.split() == []


def test_idle_service_fills_an_empty_cache(stack, tmp_path):
    stack.env["NUMBA_CACHE_DIR"] = str(tmp_path / "cache")
    with stack:
        assert wait_until(lambda: list((tmp_path / "cache").rglob("*.lock")), "a compilation")
