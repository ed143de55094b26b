"""`scan` and `index` over several cores and machines."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pytest

from conftest import json_lines, quiet, topicspot, write_wav
from harness import free_endpoints, until
from topicspot.errors import TopicspotError
from topicspot.runtime.journal import Journal
from topicspot.runtime.scan import scan_files


@pytest.fixture(scope="module")
def archive(tmp_path_factory, speech):
    folder, calls = tmp_path_factory.mktemp("archive"), list(speech.values())
    for n in range(24):
        samples = np.concatenate([quiet(0.1 * n, n), calls[n % 4], calls[n // 6]])
        write_wav(folder / "calls" / f"{n:02}.wav", samples)
    cut = (folder / "calls" / "03.wav").read_bytes()
    (folder / "calls" / "03-cut.wav").write_bytes(cut[:-1000])
    return folder


@pytest.fixture(scope="module")
def on_one_core(archive):
    return topicspot("scan", "calls", "--json", "--jobs", 1, cwd=archive, status=1)


def test_several_cores_give_the_results_of_one(archive, on_one_core):
    done = topicspot("scan", "calls", "--json", "--jobs", 3, cwd=archive, status=1)
    assert (done.stdout, done.stderr) == (on_one_core.stdout, on_one_core.stderr)
    assert len(json_lines(done)) == 24
    assert "03-cut.wav: it is cut short" in done.stderr
    assert "before that it raised" in done.stderr


def test_a_scan_goes_on_where_it_was_stopped(archive, pipeline, tmp_path):
    paths, file = sorted(map(str, (archive / "calls").glob("1[0-5].wav"))), tmp_path / "journal"
    paths.append(str(write_wav(tmp_path / "changing.wav", quiet(1))))
    with Journal(file, pipeline.digest) as journal:
        list(scan_files(pipeline, paths[3:], journal=journal))
    file.write_bytes(file.read_bytes() + b'{"file": "torn')
    write_wav(tmp_path / "changing.wav", quiet(2))
    with Journal(file, pipeline.digest) as journal:
        assert [journal.has(path) for path in paths] == [False] * 3 + [True] * 3 + [False]
        resumed = [each.channels for each in scan_files(pipeline, paths, journal=journal)]
    expected = [each.channels for each in scan_files(pipeline, paths)]
    assert json.dumps(resumed) == json.dumps(expected)
    assert len(list(map(json.loads, file.read_bytes().splitlines()))) == 9
    with pytest.raises(TopicspotError, match="another model"):
        Journal(file, "other settings")
    before = (tmp_path / "changing.wav").read_bytes()
    with pytest.raises(TopicspotError, match="not a journal"):
        Journal(tmp_path / "changing.wav", pipeline.digest)
    assert (tmp_path / "changing.wav").read_bytes() == before


def test_bench():
    talk, turns = json_lines(topicspot("bench", "--json", "--seconds", 0.1, "--jobs", 1))
    assert (talk["speech"], turns["speech"]) == (1, 0.4)
    assert 0 < talk["calls"] == talk["calls_per_core"] < talk["times_real_time"]
    assert sum(turns["stages"].values()) == pytest.approx(1)


@pytest.mark.extras
def test_a_dask_cluster_that_loses_a_worker_gives_the_results_of_one_machine(
    archive, on_one_core, tmp_path
):
    import distributed

    (address,) = free_endpoints(1)
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(module, *arguments, **options):
            command = [sys.executable, "-m", module, *arguments]
            process = stack.enter_context(subprocess.Popen(command, text=True, **options))
            stack.callback(process.kill)
            return process

        start("distributed.cli.dask_scheduler", "--port", address.rsplit(":", 1)[1], *local)
        own = ["--nthreads", "1", "--no-nanny", "--local-directory", str(tmp_path)]
        workers = [start("distributed.cli.dask_worker", address, *own, *local) for _ in range(2)]
        client = stack.enter_context(distributed.Client(address, timeout=60))
        client.wait_for_workers(2, timeout=60)
        pids = client.run(os.getpid)
        victim = next(name for name, pid in pids.items() if pid == workers[0].pid)
        arguments = ["calls", "--json", "--cluster", address, "--resume", str(tmp_path / "journal")]
        scan = start("topicspot", "scan", *arguments, cwd=archive, stdout=subprocess.PIPE)
        until(lambda: any("on_worker" in task for task in client.processing()[victim]))
        workers[0].kill()
        assert scan.communicate(timeout=200)[0] == on_one_core.stdout

        found = []
        for name, where in (("far", ["--cluster", address]), ("near", [])):
            topicspot("index", "calls", "-o", tmp_path / name, *where, cwd=archive, status=1)
            found.append(topicspot("search", tmp_path / name, "cancel", "--json").stdout)
    assert found[0] == found[1] != ""
