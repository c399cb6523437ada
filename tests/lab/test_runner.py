import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from chores import chore

from nightmare_envs.lab.runs.folders import claimed, folder_for
from nightmare_envs.lab.runs.runner import Runner
from nightmare_envs.lab.runs.store import Record
from nightmare_envs.lab.runs.tasks import Task

TESTS = Path(__file__).parent
WITH_TESTS = os.environ | {
    "PYTHONPATH": os.pathsep.join([str(TESTS), str(TESTS.parent / "support"), os.environ.get("PYTHONPATH", "")]),
    "OMP_NUM_THREADS": "1",
}


def chores(numbers, seconds=0.0):
    return [Task.of("chore", chore, log=str(Path("log").resolve()), number=n, seconds=seconds) for n in numbers]


def started():
    return sorted(map(int, Path("log").read_text().split())) if Path("log").exists() else []


def stored(folder):
    return sorted(Record.read(path.parent).settings["number"] for path in Path(folder).glob("runs/*/run.json"))


def is_alive(process):
    try:
        return psutil.Process(process).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_one_failure_loses_no_other_and_nothing_is_redone_or_stale(capsys):
    first = Runner(1).run(chores([1, -1, 2]), Path("out"))
    assert "ArithmeticError: planted" in first[1].message
    assert first[2].files == {"note.txt": b"2"}
    assert first[2].versions["gymnasium"]
    assert Runner(1).run(chores([1, 2, 3]), Path("out"))[:2] == first[::2]
    Runner(1).run(chores([1], seconds=0.001), Path("out"))
    assert started() == [-1, 1, 1, 2, 3]
    assert "Reusing 2 of 3 runs" in capsys.readouterr().err
    Runner(1, redo=True).run(chores([3]), Path("out"))
    assert started()[-2:] == [3, 3]


@pytest.mark.parametrize(
    ("name", "content"), [("note.txt", None), ("note.txt", ""), ("run.json", ""), ("run.json", "{}")]
)
def test_a_damaged_run_is_done_again(name, content, capsys):
    whole = Runner(1).run(chores([1, 2]), Path("out"))
    damaged = Path("out/runs", chores([2])[0].folder_name, name)
    damaged.unlink() if content is None else damaged.write_text(content)
    assert Runner(1).run(chores([1, 2]), Path("out")) == whole
    assert started() == [1, 2, 2]
    assert "is not whole" in capsys.readouterr().err


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_their_parent_and_the_same_command_finishes_the_job(how):
    code = "from test_runner import *\nwith Runner(2) as runner: runner.run(chores(range(12), 0.15), Path('out'))"
    process = subprocess.Popen(
        [sys.executable, "-c", code], env=WITH_TESTS, start_new_session=True, stderr=subprocess.DEVNULL
    )
    wait_until(lambda: len(stored("out")) >= 2)
    process.send_signal(how)
    process.wait()
    workers = [int(path.name.partition("-")[2]) for path in Path().glob("worker-*")]
    assert workers
    wait_until(lambda: not any(map(is_alive, workers)), seconds=10)
    finished = stored("out")
    assert len(finished) < 12
    Path("log").unlink()
    Runner(1).run(chores(range(12), 0.15), Path("out"))
    assert sorted(finished + started()) == stored("out") == list(range(12))


def test_a_cluster_gives_the_same_results_and_survives_a_lost_worker(mine):
    Path("elsewhere").mkdir()
    dask, quiet = (
        Path(sys.executable).with_name("dask"),
        {"env": WITH_TESTS, "cwd": "elsewhere", "stderr": subprocess.DEVNULL},
    )
    local = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        "scheduler.json",
    ]
    processes = [subprocess.Popen([dask, "scheduler", "--port", "0", *local], **quiet)]
    processes += [
        subprocess.Popen([dask, "worker", "--no-nanny", "--nthreads", "2", *local], **quiet) for _ in range(2)
    ]
    killer = threading.Thread(target=lambda: (wait_until(lambda: len(stored("out")) >= 2), processes[1].kill()))
    try:
        found = Path("elsewhere/scheduler.json")
        wait_until(lambda: found.exists() and found.read_text().rstrip().endswith("}"))
        killer.start()
        cluster = Runner(scheduler=json.loads(found.read_text())["address"])
        remote = cluster.run(chores(range(10), 0.1), Path("out"))
        assert processes[1].wait(10) == -signal.SIGKILL

        resumable = [Task("resumable", "chores:fail_after_a_checkpoint", {}, resumable=True)]
        assert "planted" in cluster.run(resumable, Path("more"))[0].message
        assert cluster.run(resumable, Path("more"))[0].files == {"earlier.bin": b"\x00half way"}

        mine("PAY = 1.0", "PAY = 1.0\ndef pay(): return {'pay': PAY}")
        assert cluster.run([Task("pay", "mine:pay", {})], Path("more"))[0].result == {"pay": 1}
        mine("PAY = 1.0", "PAY = 2.0")
        assert cluster.run([Task("pay", "mine:pay", {})], Path("more"))[0].result == {"pay": 2}
    finally:
        for process in processes:
            process.kill()
    assert remote == Runner(1).run(chores(range(10), 0.1), Path("here"))
    assert not Path("elsewhere/out").exists()


def test_a_scheduler_with_no_workers_says_so(monkeypatch):
    from distributed import LocalCluster

    def stop_on(text):
        raise TimeoutError(text)

    monkeypatch.setattr("nightmare_envs.lab.runs.notices.notify", stop_on)
    local = LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", protocol="tcp://")
    with local, pytest.raises(TimeoutError, match="has no workers"):
        Runner(scheduler=local.scheduler_address).run(chores([1]), Path("out"))


def test_a_folder_takes_one_job_at_a_time_and_another_only_while_it_holds_no_work():
    out = Path("out")
    with claimed(out, {"job": 0}, False), pytest.raises(OSError, match="Another command"):
        claimed(out, {"job": 0}, False).__enter__()
    with claimed(out, {"job": 1}, False):
        Runner(1).run(chores([1]), out)
    for folder in (out, Path()):
        with pytest.raises(FileExistsError, match="other work"):
            claimed(folder, {"job": 2}, False).__enter__()
    assert folder_for(None, "name", {"job": 1}) != folder_for(None, "name", {"job": 2})


def test_a_full_disk_is_found_before_the_work(monkeypatch):
    import shutil

    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(OSError, match="only 0 MiB free"):
        claimed(Path("out"), {}, False).__enter__()
