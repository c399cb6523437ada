import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from chores import chore

from nightmare_envs.lab.runs.runner import Runner, Task
from nightmare_envs.lab.runs.store import Record, output_folder

TESTS = Path(__file__).parent
WITH_TESTS = os.environ | {
    "PYTHONPATH": os.pathsep.join([str(TESTS), str(TESTS.parent / "support")]),
    "OMP_NUM_THREADS": "1",
}


def chores(numbers, seconds=0.0):
    return [Task.of("chore", chore, log=str(Path("log").resolve()), number=n, seconds=seconds) for n in numbers]


def started():
    return sorted(map(int, Path("log").read_text().split())) if Path("log").exists() else []


def stored(folder):
    return sorted(Record.read(path.parent).settings["number"] for path in Path(folder).glob("runs/*/run.json"))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_one_failure_loses_no_other_and_nothing_is_redone_or_stale():
    first = Runner(1).run(chores([1, -1, 2]), Path("out"))
    assert "ArithmeticError: planted" in first[1]
    assert first[2].files == {"note.txt": b"2"}
    assert first[2].versions["gymnasium"]
    assert Runner(1).run(chores([1, 2, 3]), Path("out"))[:2] == first[::2]
    Runner(1).run(chores([1], seconds=0.001), Path("out"))
    assert started() == [-1, 1, 1, 2, 3]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_finishes_an_interrupted_job(how):
    code = "from test_runner import *; Runner(2).run(chores(range(12), 0.15), Path('out'))"
    process = subprocess.Popen(
        [sys.executable, "-c", code], env=WITH_TESTS, start_new_session=True, stderr=subprocess.DEVNULL
    )
    wait_until(lambda: len(stored("out")) >= 2)
    os.killpg(process.pid, how)
    process.wait()
    finished = stored("out")
    assert len(finished) < 12
    Path("log").unlink()
    Runner(1).run(chores(range(12), 0.15), Path("out"))
    assert sorted(finished + started()) == stored("out") == list(range(12))


def test_a_cluster_gives_the_same_results_and_survives_a_lost_worker():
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
        remote = Runner(scheduler=json.loads(found.read_text())["address"]).run(chores(range(10), 0.1), Path("out"))
        assert processes[1].wait(10) == -signal.SIGKILL
    finally:
        for process in processes:
            process.kill()
    assert remote == Runner(1).run(chores(range(10), 0.1), Path("here"))
    assert not Path("elsewhere/out").exists()


def test_a_folder_takes_one_job_at_a_time_and_never_another_unasked():
    with output_folder("out", "", {"job": 1}, False), pytest.raises(OSError, match="Another command"):
        output_folder("out", "", {"job": 1}, False).__enter__()
    with pytest.raises(FileExistsError, match="other work"):
        output_folder("out", "", {"job": 2}, False).__enter__()
    with output_folder(None, "name", {"job": 1}, False) as one, output_folder(None, "name", {"job": 2}, False) as two:
        assert one != two


def test_a_full_disk_is_found_before_the_work(monkeypatch):
    import shutil

    usage = shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=1000))
    with pytest.raises(OSError, match="only 0 MiB free"):
        output_folder("out", "", {}, False).__enter__()
