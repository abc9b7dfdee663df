import subprocess
from ipaddress import ip_address

import distributed
import psutil
import pytest

from wsi_pipeline import run, tile
from wsi_pipeline.cohort import cluster
from wsi_pipeline.errors import UsageError
from wsi_pipeline.stages.tile import Tiling

from .helpers import WSI, contents, start_wsi, wait_until


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """Its address, and two workers that were started as a user would start them."""
    home = tmp_path_factory.mktemp("workers")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, protocol="tcp", **loopback) as own:
        call = [
            WSI.with_name("dask"),
            "worker",
            own.scheduler_address,
            "--no-nanny",
            "--nthreads=1",
        ]
        call += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        workers = [subprocess.Popen(call, cwd=home, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            wait_until(lambda: len(own.scheduler.workers) == 2)
            yield own.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_two_workers_give_the_results_of_one_process(
    scheduler, cohort, tiny_model, undisturbed, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    outcomes = run(cohort, model=tiny_model, device="cpu", scheduler=scheduler[0])
    assert [outcome.id for outcome in outcomes] == list("abcdef")
    assert contents(tmp_path / "wsi-out") == undisturbed
    assert not any(psutil.Process(worker.pid).children() for worker in scheduler[1])


def test_a_killed_workers_slide_is_done_by_the_other(
    scheduler, cohort, tiny_model, undisturbed, tmp_path
):
    address, (victim, _) = scheduler
    call = "run", cohort, "--model", tiny_model, "--device", "cpu", "--scheduler", address
    job, process = start_wsi(*call, cwd=tmp_path), psutil.Process(victim.pid)
    wait_until(lambda: any(file.path.endswith(".wsi-claim") for file in process.open_files()))
    victim.kill()
    assert job.communicate()[0].count("heatmap.png") == 6
    assert job.returncode == 0
    assert contents(tmp_path / "wsi-out") == undisturbed


def test_several_gpus_get_a_cluster_that_listens_on_loopback_only(cohort, tmp_path, monkeypatch):
    listening, clusters, local_cluster = set(), [], cluster.local_cluster

    def watched(workers):
        clusters.append(local_cluster(workers))
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            listening.update(c.laddr for c in process.net_connections() if c.status == "LISTEN")
        assert clusters[0].scheduler_address.startswith("tls://")
        return clusters[0]

    monkeypatch.setattr(cluster, "local_cluster", watched)
    monkeypatch.setattr(Tiling, "gpus", lambda _: 2)
    tile(cohort / "a.tif", tmp_path)
    assert not clusters
    assert {outcome.status for outcome in tile(cohort, tmp_path)} == {"ok"}
    assert len(listening) >= 5
    assert all(ip_address(place.ip).is_loopback for place in listening), listening


def test_a_wrong_scheduler_address_is_a_wrong_call(cohort, tmp_path):
    with pytest.raises(UsageError, match="--scheduler"):
        tile(cohort, tmp_path, scheduler="nonsense://127.0.0.1")
