"""Killed processes, full disks, damaged files and absent servers lose nothing."""

import multiprocessing
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time

import dagster as dg
import pytest

import covey
from covey.assets.mlflow_client import connect
from covey.cli import main
from covey.ops.store import outputs
from covey.ops.store.collection import Collection
from covey.ops.store.files import write_json
from covey.pipelines.instance import open_instance
from tests.samples import photo, vector_table, write_photos, write_vectors

# Children of a process that has the libraries loaded start in a moment.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        "covey.pipelines.launch",
        "covey.assets.tracking",
        "covey.ops.clustering.first_clusters",
        "torch._dynamo",
    ]
)
STORED = (
    *("images", "encoder", "embeddings", "neighbors", "clusters", "pseudo_labels", "classifier"),
    *("assignments", "report"),
)
OFFLINE = """
import socket, sys
from covey.cli import main

def refuse(event, arguments):
    is_internet = event == "socket.connect" and arguments[0].family != socket.AF_UNIX
    if is_internet or event == "socket.getaddrinfo":
        print("network:", arguments, file=sys.stderr)
        raise OSError("no network")

sys.addaudithook(refuse)
sys.exit(main(sys.argv[1:]))
"""


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, **options
    )


def signalled(home, stage, number, *arguments):
    """Run the command line, and signal it just before `stage` seals its output."""
    process = FORKS.Process(target=_run_until, args=(home, stage, number, [*map(str, arguments)]))
    process.start()
    process.join()
    return process.exitcode, (home / "stderr").read_text()


def _run_until(home, stage, number, arguments):
    def stop_first(path, value):
        if path.parent.parent.name == stage:
            os.kill(os.getpid(), number)
            time.sleep(30)
        write_json(path, value)

    os.environ["COVEY_HOME"] = str(home)
    os.dup2(os.open(home / "stderr", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    outputs.write_json = stop_first
    sys.exit(main(arguments))


def open_runs():
    with open_instance() as instance:
        in_dagster = [run for run in instance.get_runs() if not run.is_finished]
    experiments = [experiment.experiment_id for experiment in connect().search_experiments()]
    return in_dagster + connect().search_runs(experiments, "attributes.status = 'RUNNING'")


def test_a_kill_in_each_stage_publishes_nothing_partial_and_loses_no_finished_work(
    home, encoder, tmp_path
):
    photos = write_photos(tmp_path / "photos")

    for stage in STORED:
        status, errors = signalled(
            home, stage, signal.SIGKILL, "run", photos, "-k", 3, "--encoder", encoder
        )
        assert status == -signal.SIGKILL, errors
        assert not Collection("photos").is_running
        assert (Collection("photos").published is None) == (stage != "report")
    result = covey.run(photos)

    assert [stage for stage, facts in result.stages.items() if facts.get("reused") is False] == [
        "report"
    ]
    assert result.assignments["cluster"].value_counts().to_dict() == {0: 20, 1: 20, 2: 20}
    assert result.version == 1 and not open_runs() and not list(home.rglob(".partial-*"))


def test_ctrl_c_closes_the_runs_and_keeps_the_vectors(home, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos")

    status, errors = signalled(
        home, "embeddings", signal.SIGINT, "run", photos, "--encoder", encoder
    )

    assert status == 1 and errors.startswith("covey: Interrupted")
    assert not open_runs() and not list(home.rglob(".partial-*"))
    with open_instance() as instance:
        assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.CANCELED]
    assert covey.run(photos, encoder=encoder).stages["embeddings"]["newly_embedded"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("kilobytes", [1, 2000])
def test_a_full_disk_stops_with_one_line_and_the_published_version_stays(home, tmp_path, kilobytes):
    first = vector_table([50, 50], dimensions=9000)
    before = covey.run(write_vectors(tmp_path / "v.parquet", first), 2).assignments
    source = write_vectors(tmp_path / "v.parquet", first, vector_table([9, 9], 1, dimensions=9000))

    def no_larger_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000 * kilobytes,) * 2)

    stopped = python("-m", "covey", "run", source, preexec_fn=no_larger_files)

    assert stopped.returncode == 1 and stopped.stderr.count("\n") == 1, stopped.stderr
    assert covey.Curator("v").assignments.equals(before)
    assert covey.run(source).version == 2 and not open_runs()


@pytest.mark.slow
def test_two_first_runs_at_once_take_turns(bare_home, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([30, 30]))
    command = [sys.executable, "-m", "covey", "run", source]

    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]

    summaries = sorted(run.communicate()[0].split(":")[0] for run in runs)
    assert summaries == ["v version 1", "v version 1, unchanged"]
    with open_instance() as instance:
        assert [run.status for run in instance.get_runs()] == [dg.DagsterRunStatus.SUCCESS] * 2


@pytest.mark.slow
@pytest.mark.parametrize("arrivals", [False, True])
def test_damaged_cached_files_are_made_again(home, encoder, tmp_path, arrivals):
    photos = write_photos(tmp_path / "photos")
    before = covey.run(photos, 3, encoder=encoder).assignments
    covey.Curator("photos").rename(0, "kept")
    stages = home / "collections/photos/stages"
    cached = [
        *home.glob("vectors/*/*"),
        home / "collections/photos/scan.parquet",
        home / "collections/photos/pictures.parquet",
    ]
    cached += [
        path for path in stages.glob("*/*/*") if not path.is_relative_to(stages / "assignments")
    ]
    for path in cached:
        os.truncate(path, path.stat().st_size // 2)
    if arrivals:
        photo("red", 99).save(photos / "zzz.png")

    after = covey.run(photos).assignments

    assert after["cluster"][:60].equals(before["cluster"])
    assert set(after["cluster_name"][after["cluster"] == 0]) == {"kept"}
    assert covey.Curator("photos").assign(photos)["cluster"].equals(after["cluster"])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["members.parquet", "model.safetensors", "manifest.json"])
def test_a_damaged_published_version_is_named_and_repaired_with_its_ids(cli, home, tmp_path, name):
    source = write_vectors(tmp_path / "v.parquet", vector_table([30, 40]))
    before = covey.run(source, 2).assignments
    os.truncate(next(home.glob(f"collections/v/stages/assignments/*/{name}")), 20)
    new = write_vectors(tmp_path / "new.parquet", vector_table([3, 3], seed=1))

    assert "damaged" in cli("assign", "v", new, "--out", tmp_path / "out.csv", status=1).err
    assert covey.run(source).assignments.equals(before)
    cli("assign", "v", new, "--out", tmp_path / "out.csv")


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_mlflow_server_is_reported(cli, tmp_path, monkeypatch, listens):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{silent.getsockname()[1]}"
        )

        printed = cli("run", write_vectors(tmp_path / "v.parquet", vector_table([9])), status=1)

    assert "Cannot reach the MLflow server" in printed.err and "secret" not in printed.err
    assert not Collection("v").is_running and Collection("v").published is None


@pytest.mark.slow
def test_a_failed_download_exits_2_with_one_line(home, tmp_path):
    environment = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}

    done = python("-m", "covey", "run", write_photos(tmp_path / "photos", each=1), env=environment)

    assert (
        done.returncode == 2
        and done.stderr.count("\n") == 1
        and "Could not download" in done.stderr
    )


@pytest.mark.slow
def test_once_the_encoder_is_cached_a_run_attempts_no_connection(cli, kept_encoders, tmp_path):
    photos = write_photos(tmp_path / "photos", each=4)
    cli("embed", photos / "red", "--out", tmp_path / "warm.parquet")

    done = python("-c", OFFLINE, "run", photos, "-k", 3)

    assert done.returncode == 0 and "network:" not in done.stderr


@pytest.mark.slow
def test_deleting_what_the_docs_call_safe_is_made_good_by_a_run(cli, home, encoder, tmp_path):
    photos = write_photos(tmp_path / "photos")
    before = covey.run(photos, 3, encoder=encoder, preset="best").assignments
    for name in ("vectors", "artifacts"):
        shutil.rmtree(home / name)
    os.truncate(next(home.glob("collections/photos/stages/assignments/*/members.parquet")), 20)

    assert covey.run(photos).assignments.equals(before)
    cli("explain", "photos", "red/0.png")
    assert list(home.glob("artifacts/**/MLmodel"))


@pytest.mark.slow
def test_a_version_past_repair_is_dropped_with_a_warning(cli, home, tmp_path):
    source = write_vectors(tmp_path / "v.parquet", vector_table([30, 40]))
    covey.run(source, 2)
    for pattern in ("assignments/*/members.parquet", "classifier/*/head.safetensors"):
        os.truncate(next(home.glob(f"collections/v/stages/{pattern}")), 20)

    assert "past repair" in cli("run", source).err
    assert covey.Curator("v").assignments["cluster"].nunique() == 2


def test_k_means_on_several_threads_is_quiet_beside_faiss_and_pytorch():
    code = (
        "import faiss, numpy, torch; from covey.ops.clustering.proposals import plain_kmeans; "
        "plain_kmeans(numpy.random.rand(2000, 384), 10, 0)"
    )
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}

    done = python("-c", code, env={**os.environ, **threads})

    assert (done.returncode, done.stderr) == (0, "")
