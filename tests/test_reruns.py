"""What is skipped, what is redone, and what is never touched."""

import json
import os
import shutil
import sys

import numpy as np
import pytest

from wsi_pipeline import heatmap, infer, run, tile
from wsi_pipeline.errors import UsageError

from .helpers import contents, rows_of, texture, write_checkpoint, write_image, write_tiff, wsi


@pytest.fixture
def slide(cohort, tmp_path):
    return shutil.copy(cohort / "a.tif", tmp_path)


def test_run_equals_the_three_stages_and_stores_no_pixels(
    cohort, tiny_model, undisturbed, tmp_path
):
    workspace = tmp_path / "wsi-out"
    tile(cohort, workspace)
    infer(output=workspace, model=tiny_model, device="cpu")
    heatmap(output=workspace)
    staged = contents(workspace)
    shared = [name for name in undisturbed if not name.endswith("summary.json")]
    assert {name: staged[name] for name in shared} == {name: undisturbed[name] for name in shared}
    assert "f/tiny/predictions.csv" in shared
    assert not any("zarr" in name for name in undisturbed)


def test_a_rerun_skips_what_is_finished_and_redoes_what_is_stale(slide, tiny_model, tmp_path):
    def redone(**changes):
        """Whether the predictions were, and whether the heatmap was."""
        settings.update(changes)
        before = [file.stat().st_mtime_ns for file in files]
        (outcome,) = run(slide, tmp_path / "out", **settings)
        changed = [file.stat().st_mtime_ns != old for file, old in zip(files, before, strict=True)]
        assert outcome.skipped != any(changed)
        return changed

    settings = {"model": tiny_model}
    picture = run(slide, tmp_path / "out", **settings)[0].output
    files = picture.with_name("predictions.csv"), picture
    assert redone() == [False, False]
    assert redone(threshold=0.9) == [False, True]
    assert redone(stride=256) == [True, True]
    assert redone(min_tissue=0.5) == [True, True]
    assert redone(model=write_checkpoint(tmp_path / "other.safetensors", seed=1)) == [True, True]
    write_tiff(slide, texture((1100, 900), seed=9))
    assert redone() == [True, True]
    files[0].write_text("minx\n")
    assert redone() == [True, True]
    assert redone(force=True) == [True, True]


def test_tiling_is_skipped_only_under_the_same_settings(slide, tmp_path):
    changes = [{}, {}, {"codec": "jpeg"}, {"codec": "jpeg"}, {"stain": "none"}, {"force": True}]
    skipped = [tile(slide, tmp_path / "out", **change)[0].skipped for change in changes]
    assert skipped == [False, True, False, True, False, False]


def test_new_predictions_leave_nothing_of_the_old_heatmap(slide, tiny_model, tmp_path):
    results = run(slide, tmp_path / "out", model=tiny_model, embeddings=True)[0].output.parent
    infer(output=tmp_path / "out", model=tiny_model, stride=256)
    left = {file.name for file in results.iterdir()}
    assert left == {"predictions.csv", "summary.json", "top-patches.jpg"}
    assert rows_of(tmp_path / "out" / "slides.csv")[0]["regions"] == ""
    assert "There is no heatmap yet" in (tmp_path / "out" / "report.html").read_text()


def test_a_mask_is_remembered_until_it_is_given_up(slide, tmp_path):
    mask = np.zeros((90, 110, 3), np.uint8)
    mask[:40, :40] = 255
    given = [write_image(tmp_path / "masks" / "m.png", mask), None, "auto"]
    assert [tile(slide, tmp_path / "out", mask=own)[0].patches for own in given] == [1, 1, 6]


@pytest.mark.parametrize("name", ["slides.csv", "report.html"])
def test_a_users_own_file_is_not_replaced(slide, tmp_path, name):
    (tmp_path / name).write_text("path\na.tif\n")
    with pytest.raises(UsageError, match="not written by wsi"):
        tile(slide, tmp_path)
    assert (tmp_path / name).read_text() == "path\na.tif\n"


def test_a_users_own_folder_is_not_written_into(slide, tmp_path):
    mine = write_image(tmp_path / "a" / "tissue.png", texture((9, 9)))
    assert "wsi did not make" in tile(slide, tmp_path)[0].error
    assert list(mine.parent.iterdir()) == [mine]


@pytest.mark.parametrize("first", [0, 1])
def test_shards_part_the_cohort_whether_counted_from_0_or_1(cohort, tmp_path, first):
    parts = [tile(cohort, tmp_path, shard=f"{first + number}/2") for number in range(2)]
    assert sorted("".join(outcome.id for outcome in part) for part in parts) == ["ace", "bdf"]
    with pytest.raises(UsageError, match="--shard"):
        tile(cohort, tmp_path, shard="3/2")


def test_good_truncated_good(cohort, tiny_model, tmp_path):
    slides = [shutil.copy(cohort / f"{name}.tif", tmp_path) for name in "abc"]
    (tmp_path / "b.tif").write_bytes((cohort / "b.tif").read_bytes()[:20_000])
    result = wsi("run", *slides, "--model", tiny_model, "--json", cwd=tmp_path)
    report, rows = json.loads(result.stdout), rows_of(tmp_path / "wsi-out" / "slides.csv")
    assert (result.returncode, report["ok"], report["failed"]) == (1, 2, 1)
    assert [row["status"] for row in rows] == ["ok", "failed", "ok"]
    assert "b.tif: is truncated" in rows[1]["error"]
    assert (tmp_path / report["results"][2]["output"]).exists()

    shutil.copy(cohort / "b.tif", tmp_path)
    outcomes = run(slides, tmp_path / "wsi-out", model=tiny_model)
    assert [outcome.skipped for outcome in outcomes] == [True, False, True]
    assert {row["status"] for row in rows_of(tmp_path / "wsi-out" / "slides.csv")} == {"ok"}


def test_predictions_from_a_jpeg_store_give_way_to_exact_ones(slide, tiny_model, tmp_path):
    found = []
    for codec in ("jpeg", "jpeg", "lossless"):
        tile(slide, tmp_path / "out", codec=codec)
        (outcome,) = infer(output=tmp_path / "out", model=tiny_model)
        found.append((outcome.skipped, outcome.summary.read_from))
    assert found == [(False, "jpeg store"), (True, "jpeg store"), (False, "store")]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_slides_that_cannot_even_be_noted_fail_alone_and_are_listed(slide, tmp_path):
    others = [shutil.copy(slide, tmp_path / os.fsdecode(name)) for name in (b"b\xfc.tif", b"c.tif")]
    write_image(tmp_path / "out" / "c" / "mine.png", texture((9, 9)))
    tile([*others, slide], tmp_path / "out")
    rows = rows_of(tmp_path / "out" / "slides.csv")
    assert [row["id"] + row["status"] for row in rows] == ["aok", "b?failed", "cfailed"]
    assert "not UTF-8" in rows[1]["error"]


def test_the_table_follows_a_heatmaps_failure_and_its_repair(slide, tiny_model, tmp_path):
    table = infer(slide, tmp_path / "out", model=tiny_model)[0].output
    for content, status in (("minx\n", "failed"), (table.read_text(), "ok")):
        table.write_text(content)
        heatmap(output=tmp_path / "out")
        assert rows_of(tmp_path / "out" / "slides.csv")[0]["status"] == status
