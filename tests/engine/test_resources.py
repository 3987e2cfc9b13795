import subprocess
import sys

import pytest

from raid_engine.compute.resources import count_usable_cores, get_memory_limit

CGROUPS = {
    "version 2, in a container": {
        "proc/self/cgroup": "0::/",
        "sys/fs/cgroup/cpu.max": "150000 100000",
        "sys/fs/cgroup/memory.max": "1500000000",
    },
    "version 2, limited by an ancestor": {
        "proc/self/cgroup": "0::/lab.slice/raid.service",
        "sys/fs/cgroup/lab.slice/raid.service/cpu.max": "max 100000",
        "sys/fs/cgroup/lab.slice/raid.service/memory.max": "max",
        "sys/fs/cgroup/lab.slice/cpu.max": "200000 100000",
        "sys/fs/cgroup/lab.slice/memory.max": "1500000000",
    },
    "version 1, in a container": {
        "proc/self/cgroup": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "200000",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "1500000000",
    },
}


@pytest.fixture(autouse=True)
def simulate_64_cores(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


@pytest.mark.parametrize("layout", CGROUPS)
def test_cgroup_limits_bound_cores_and_memory(tmp_path, layout):
    write_files(tmp_path, CGROUPS[layout])
    assert (count_usable_cores(tmp_path), get_memory_limit(tmp_path)) == (2, 1_500_000_000)


def test_absent_or_unlimited_quota_leaves_every_core(tmp_path):
    assert count_usable_cores(tmp_path) == 64
    unlimited = {"sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1"}
    write_files(tmp_path, CGROUPS["version 1, in a container"] | unlimited)
    assert count_usable_cores(tmp_path) == 64


def test_default_settings_follow_the_memory_limit_of_a_real_process():
    program = (
        "import resource; from raid_store.settings import Settings\n"
        "resource.setrlimit(resource.RLIMIT_AS, (3 * 2**29, 3 * 2**29))\n"
        "settings = Settings(); print(settings.concurrency, settings.max_memory_bytes)"
    )
    concurrency, memory = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert concurrency == 1 and 2**29 < memory < 2**30
