"""Faulty drivers, old GPUs, CPU quotas and full disks."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from covey.cli import main
from covey.ops.clustering import gpu_search, search
from covey.ops.devices import device

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these are Linux's mechanisms")

# It loads and is recent, but every call fails with CUDA_ERROR_UNKNOWN.
FAULTY_DRIVER = """
#include <string.h>
static int fail(void) { return 999; }
int cuInit(int flags) { return 999; }
int cuDriverGetVersion(int *version) { *version = 99000; return 0; }
int cuGetProcAddress_v2(const char *name, void **found) {
    *found = !strcmp(name, "cuDriverGetVersion") ? (void *)cuDriverGetVersion
        : !strcmp(name, "cuGetProcAddress") ? (void *)cuGetProcAddress_v2 : (void *)fail;
    return 0;
}
"""
SEARCH = """
import numpy
from covey.ops.clustering.search import search
for _ in range(2):
    print(search(numpy.eye(3), numpy.eye(3)[::-1], 1)[0].ravel())
"""
# Control groups cannot be made without privileges, so their files are read from another folder.
IN_CONTAINER = """
import json, pathlib, sys
read = pathlib.Path.read_text
def moved(path, *arguments, **options):
    is_moved = str(path).startswith(("/proc/self/cgroup", "/sys/fs/cgroup"))
    return read(pathlib.Path(sys.argv[1] + str(path)) if is_moved else path, *arguments, **options)
pathlib.Path.read_text = moved
"""
LIBRARIES = "import faiss, joblib, pyarrow, scipy.linalg, threadpoolctl, torch"
POOLS = """
pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
own = [torch.get_num_threads(), faiss.omp_get_max_threads(), pyarrow.cpu_count()]
print(json.dumps([*pools, *own, joblib.cpu_count()]))
"""
ONE_CORE = {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "50000 100000\n"}


@pytest.fixture
def faulty_driver(tmp_path, monkeypatch):
    if not (shutil.which("cc") and torch.version.cuda and hasattr(faiss, "StandardGpuResources")):
        pytest.skip("it needs a C compiler, and PyTorch and FAISS built for CUDA")
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=FAULTY_DRIVER, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))


def test_with_a_faulty_driver_search_uses_the_cpu_and_says_so_once(faulty_driver):
    done = subprocess.run([sys.executable, "-c", SEARCH], capture_output=True, text=True)

    assert done.stdout == "[2 1 0]\n" * 2
    assert done.stderr.count("\n") == 1 and "uses the CPU" in done.stderr


def test_a_gpu_on_which_only_faiss_aborts_is_not_searched(faulty_driver, monkeypatch, caplog):
    monkeypatch.setattr(gpu_search, "has_gpu_driver", lambda: True)
    monkeypatch.setattr("covey.ops.devices.device", lambda: torch.device("cuda"))

    assert not gpu_search.uses_gpu.__wrapped__()
    assert "FAISS cannot use the GPU" in caplog.text and "CUDA error 999" in caplog.text


@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU computes")
def test_a_gpu_that_is_found_but_cannot_compute_is_not_chosen(monkeypatch, caplog):
    assert device.__wrapped__().type == "cpu" and not caplog.text
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)

    assert device.__wrapped__().type == "cpu"
    assert "PyTorch cannot use the GPU" in caplog.text


def test_more_neighbors_than_a_gpu_can_find_are_found_on_the_cpu(monkeypatch):
    monkeypatch.setattr(search, "uses_gpu", lambda: True)
    points = np.arange(3000.0)[:, None]

    rows = search.search(points, np.ones((1, 1)), 2049)[0]

    assert rows[0].tolist() == list(range(2999, 950, -1))


def in_container(folder, files, code, **variables):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("no quota is lower than one core")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    kept = {k: v for k, v in os.environ.items() if not k.endswith(("_THREADS", "_CPU_COUNT"))}
    command = [sys.executable, "-c", IN_CONTAINER + code, folder]
    return json.loads(subprocess.check_output(command, env=kept | variables))


@pytest.mark.parametrize("imports", [f"import covey; {LIBRARIES}", f"{LIBRARIES}; import covey"])
def test_every_pool_keeps_to_a_cpu_quota(tmp_path, imports):
    assert set(in_container(tmp_path, ONE_CORE, imports + POOLS)) == {1}


@pytest.mark.parametrize(
    "files, variables, threads",
    [
        (ONE_CORE, {"OMP_NUM_THREADS": "7"}, "7"),
        (ONE_CORE | {"sys/fs/cgroup/cpu.max": "max 100000\n"}, {}, None),
        (ONE_CORE | {"sys/fs/cgroup/cpu.max": "999000000 100000\n"}, {}, None),
        ({}, {}, None),
        (
            {
                "proc/self/cgroup": "0::/jobs/mine\n",
                "sys/fs/cgroup/jobs/cpu.max": "100000 100000\n",
                "sys/fs/cgroup/jobs/mine/cpu.max": "max 100000\n",
            },
            {},
            "1",
        ),
        *(
            (
                {
                    "proc/self/cgroup": "5:cpuset:/\n4:cpu,cpuacct:/docker/abc\n",
                    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": quota,
                    "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
                },
                {},
                threads,
            )
            for quota, threads in (("100000\n", "1"), ("-1\n", None))
        ),
    ],
)
def test_each_kind_of_quota_is_read_and_the_users_word_stands(tmp_path, files, variables, threads):
    code = "import covey, os; print(json.dumps(os.environ.get('OMP_NUM_THREADS')))"

    assert in_container(tmp_path, files, code, **variables) == threads


def fill_database():
    database = sqlite3.connect(":memory:")
    database.executescript("pragma max_page_count = 2; create table t as select zeroblob(99999)")


def fill_disk_inside_a_library():
    try:
        with open("/dev/full", "wb", buffering=0) as file:
            pq.write_table(pa.table({"a": [1]}), file)
    except OSError as error:
        raise RuntimeError("A step failed") from error


@pytest.mark.parametrize(
    "work, is_about_space",
    [
        (fill_database, True),
        (fill_disk_inside_a_library, True),
        (lambda: os.listdir("/dev/null"), False),
        (lambda: {}["missing"], False),
    ],
)
def test_only_an_error_about_space_advises_checking_it(work, is_about_space, monkeypatch, capsys):
    monkeypatch.delenv("COVEY_TRACEBACK", raising=False)
    monkeypatch.setattr("covey.cli.keeping.list_command", lambda **options: work())

    assert main(["list"]) == 1
    assert ("disk space" in capsys.readouterr().err) == is_about_space
