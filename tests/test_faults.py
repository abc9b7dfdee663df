"""Real processes that are killed, crash, run out of disk or meet each other."""

import random
import shutil
import signal
import subprocess
import time
from functools import partial

import psutil
import pytest

from wsi_pipeline import run, tile
from wsi_pipeline.cohort.folder import SlideFolder

from .helpers import WSI, contents, rows_of, start_wsi, wait_until, wsi


@pytest.fixture(scope="module")
def tiled(cohort, tmp_path_factory):
    workspace = tmp_path_factory.mktemp("tiled")
    tile(cohort, workspace)
    return contents(workspace)


def kill_at_seeded_moments(call, workspace, count, longest):
    """Each job goes on from the last one's wreck, and dies soon after it starts to write."""

    def writes_or_ended(job, earlier):
        return set(workspace.glob("*/.wsi-draft-*")) - earlier or job.poll() is not None

    moments, killed = random.Random(0), 0
    for _ in range(3 * count):  # on a quick machine, some jobs end before their moment
        earlier, job = set(workspace.glob("*/.wsi-draft-*")), start_wsi(*call, cwd=workspace.parent)
        wait_until(partial(writes_or_ended, job, earlier))
        time.sleep(moments.uniform(0, longest))
        job.kill()
        job.communicate()  # the pipes close only once its readers have ended too
        killed += job.returncode == -signal.SIGKILL
        yield
        if killed == count:
            return
        for finished in sorted(workspace.glob("*/"))[1::2]:  # so that there is always work
            shutil.rmtree(finished)
    pytest.fail(f"only {killed} jobs were killed at work")


def test_run_killed_at_any_moment_ends_as_if_undisturbed(cohort, tiny_model, undisturbed, tmp_path):
    workspace = tmp_path / "wsi-out"
    call = "run", cohort, "--model", tiny_model, "--device", "cpu"
    for _ in kill_at_seeded_moments(call, workspace, 10, longest=0.5):
        run(cohort, workspace, model=tiny_model, device="cpu")
        assert contents(workspace) == undisturbed


def test_tile_killed_at_any_moment_ends_as_if_undisturbed(cohort, tiled, tmp_path):
    workspace = tmp_path / "wsi-out"
    for _ in kill_at_seeded_moments(("tile", cohort), workspace, 10, longest=0.3):
        tile(cohort, workspace)
        assert contents(workspace) == tiled


def test_a_full_disk_and_then_a_rerun(cohort, tiny_model, undisturbed, tmp_path):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    (tmp_path / "disk").mkdir()
    mount = "mount -t tmpfs -o size=1500k none disk"
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=tmp_path).returncode:
        pytest.skip("needs to mount a small file system")
    script = f'{mount} && cd disk && "$@"; status=$?; cp -a wsi-out ..; exit $status'
    call = WSI, "run", cohort, "--model", tiny_model, "--device", "cpu"
    result = subprocess.run([*private, script, "-", *call], cwd=tmp_path, capture_output=True)
    assert result.returncode == 1
    assert b"No space left" in result.stderr
    assert b"Traceback" not in result.stderr
    run(cohort, tmp_path / "wsi-out", model=tiny_model, device="cpu")
    assert contents(tmp_path / "wsi-out") == undisturbed


def test_a_decoder_that_crashes_costs_one_slide(cohort, tmp_path):
    job = start_wsi("tile", cohort, "--workers", 2, cwd=tmp_path)
    wait_until((tmp_path / "wsi-out" / "a").exists)
    reader, _ = psutil.Process(job.pid).children()
    reader.suspend()  # so that it has a slide in hand when it crashes; an idle one is just replaced
    try:
        wait_until(lambda: len(list(tmp_path.glob("wsi-out/*/status.json"))) == 5)
    finally:
        reader.send_signal(signal.SIGSEGV)
        reader.resume()
    job.communicate()
    rows = rows_of(tmp_path / "wsi-out" / "slides.csv")
    (failed,) = (row for row in rows if row["status"] != "ok")
    assert (job.returncode, len(rows)) == (1, 6)
    assert f"{failed['id']}.tif: its reader crashed" in failed["error"]


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_job_and_fails_no_slide(cohort, tiny_model, tmp_path, sign):
    slow = "--stride", 16, "--tta", "--batch-size", 1  # so that no slide is finished meanwhile
    job = start_wsi("run", cohort, "--model", tiny_model, *slow, cwd=tmp_path)
    wait_until((tmp_path / "wsi-out" / "b" / "tissue.png").exists)
    readers = psutil.Process(job.pid).children()
    job.send_signal(sign)
    _, messages = job.communicate()
    assert job.returncode == 128 + sign
    assert "error" not in messages.lower()
    assert not any(reader.is_running() for reader in readers)
    left = {path.name for path in (tmp_path / "wsi-out").rglob("*")}
    assert not [name for name in left if "draft" in name or name in ("status.json", "summary.json")]


def test_two_jobs_on_one_workspace_do_each_slide_once(cohort, tiled, tmp_path):
    jobs = [start_wsi("tile", cohort, cwd=tmp_path) for _ in range(2)]
    lines = "".join(job.communicate()[0] for job in jobs).splitlines()
    assert [job.returncode for job in jobs] == [0, 0]
    assert (len(lines), sum("already done" in line for line in lines)) == (12, 6)
    assert contents(tmp_path / "wsi-out") == tiled


def test_a_claimed_slide_is_left_until_last(cohort, tmp_path):
    folder = SlideFolder(tmp_path / "wsi-out" / "a")
    with folder.claimed():
        job = start_wsi("tile", cohort, cwd=tmp_path)
        wait_until((tmp_path / "wsi-out" / "f" / "tissue.png").exists)
        assert not folder.is_recorded()
    job.communicate()
    assert (job.returncode, folder.store.exists()) == (0, True)


def test_cuda_without_a_gpu_is_an_error(cohort, tiny_model, tmp_path):
    call = "run", cohort, "--model", tiny_model, "--device", "cuda"
    result = wsi(*call, cwd=tmp_path, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "no such GPU" in result.stderr
