"""The limits of control groups, from files laid out as the kernel's are."""

import math
from pathlib import Path

import pytest

from shapetools._runtime import cgroups


def lay_out(root, groups, mounts, files):
    (root / "cgroup").write_text(groups)
    (root / "mountinfo").write_text("25 1 8:1 / / rw - ext4 /dev/sda rw\n" + mounts.format(root))
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    return str(root)


@pytest.mark.parametrize(
    ("own", "parent", "expected"),
    [("max 100000", "max 100000", math.inf), ("150000 100000", "max 100000", 1.5), ("400 100", "300 100", 3)],
)
def test_version_2(own, parent, expected, tmp_path):
    files = {"g/pod/job/cpu.max": own, "g/pod/cpu.max": parent, "g/pod/memory.max": "1000"}
    process = lay_out(
        tmp_path, "0::/pod/job\n", "30 25 0:26 / {}/g rw shared:4 - cgroup2 cgroup2 rw\n", files
    )
    assert cgroups.cpu_quota(process) == expected
    assert [Path(name.decode()).read_text() for name in cgroups.memory_limit_files(process)] == ["1000\n"]


@pytest.mark.parametrize(("quota", "expected"), [("-1", math.inf), ("250000", 2.5)])
def test_version_1_in_a_container(quota, expected, tmp_path):
    mounts = (
        "31 25 0:27 /docker/abc {0}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
        "32 25 0:28 /docker/abc {0}/memory rw - cgroup cgroup rw,memory\n"
    )
    files = {"cpu/cpu.cfs_quota_us": quota, "cpu/cpu.cfs_period_us": "100000"}
    files["memory/memory.limit_in_bytes"] = "5"
    process = lay_out(tmp_path, "4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n", mounts, files)
    assert cgroups.cpu_quota(process) == expected
    assert cgroups.memory_limit_files(process) == [f"{tmp_path}/memory/memory.limit_in_bytes".encode()]


def test_a_system_without_control_groups(tmp_path):
    assert cgroups.cpu_quota(str(tmp_path)) == math.inf
    assert cgroups.memory_limit_files(str(tmp_path)) == []
