"""The limits that Linux's control groups, versions 1 and 2, set on this process."""

import math
import os

PROCESS = "/proc/self"


def _read(path: str) -> str:
    """Empty for a file that is missing or forbidden, as most of these are on any one system."""
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


def directories(controller: str, process: str = PROCESS) -> list[str]:
    """Those of the process's group and of each group above it, since all of their limits hold."""
    groups = {}
    for line in _read(f"{process}/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = group
    found = []
    for line in _read(f"{process}/mountinfo").splitlines():
        mount, _, system = line.partition(" - ")
        kind, *_, options = system.split(" ")
        if kind in groups and (kind == "cgroup2" or controller in options.split(",")):
            root, directory = mount.split(" ")[3:5]
            found.append(directory)
            # A container's mount shows only its own group, which is then the root.
            for name in filter(None, groups[kind].removeprefix(root).split("/")):
                directory = f"{directory}/{name}"
                found.append(directory)
    return found


def memory_limit_files(process: str = PROCESS) -> list[bytes]:
    """Each holds a number of bytes, or a word if there is no limit."""
    names = ("memory.max", "memory.high", "memory.limit_in_bytes")
    paths = [f"{directory}/{name}" for directory in directories("memory", process) for name in names]
    return [os.fsencode(path) for path in paths if os.path.exists(path)]


def cpu_quota(process: str = PROCESS) -> float:
    """In cores; infinite if there is none."""
    quotas = [math.inf]
    for directory in directories("cpu", process):
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        words = " ".join(_read(f"{directory}/{name}") for name in names).split()
        if len(words) == 2 and words[0].isdecimal():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas)
