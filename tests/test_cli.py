"""The installed command, as a user runs it."""

import re

import numpy as np
import pytest

from wsi_pipeline.models.checkpoint import BUNDLED
from wsi_pipeline.slides.synthetic import SyntheticSlide

from .helpers import rows_of, texture, write_tiff, wsi


def imports_torch(result):
    return bool(re.search(r"\| +torch$", result.stderr, re.MULTILINE))


def test_the_three_stages_as_typed_and_only_infer_loads_torch(slide_path, tiny_model, tmp_path):
    calls = (
        ["--help"],
        ["info", slide_path],
        ["tile", slide_path],
        ["infer", "--model", tiny_model],
        ["heatmap"],
    )
    results = [wsi(*call, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}) for call in calls]
    assert [result.returncode for result in results] == [0] * 5
    assert [imports_torch(result) for result in results] == [False, False, False, True, False]
    assert "4,301 × 3,217 px" in results[1].stdout
    assert "For research, not diagnosis" in results[3].stderr
    assert re.search(r"patches, [\d.,]+/s, 0:00:00 left", results[3].stderr)
    assert results[4].stdout.startswith("wsi-out/node/tiny/heatmap.png")


def test_the_demo_finds_its_lesion(tmp_path):
    result = wsi("demo", cwd=tmp_path)
    assert result.returncode == 0
    assert all(words in result.stderr for words in ("synthetic", "lymph node", "not diagnosis"))
    picture = tmp_path / result.stdout.split(":")[0]
    table = np.loadtxt(picture.with_name("predictions.csv"), delimiter=",", skiprows=1)
    steps = np.linspace(0, 1, 9)
    shares = np.array(
        [
            SyntheticSlide().in_lesion(x + w * steps, y + h * steps[:, None]).mean()
            for x, y, w, h in table[:, :4]
        ]
    )
    assert table[shares > 0.8, 5].min() > 0.5 > table[shares == 0, 5].max()


def test_one_bad_slide_fails_alone(tmp_path):
    for name in "abc":
        path = write_tiff(
            tmp_path / f"{name}.tif", texture((600, 600)), mpp=None if name == "b" else 0.5
        )
    result = wsi("tile", path.parent, cwd=tmp_path)
    assert result.returncode == 1
    assert re.search(r"error: .*b\.tif: .*--input-mpp", result.stderr)
    assert "Traceback" not in result.stderr
    assert [row["status"] for row in rows_of(tmp_path / "wsi-out" / "slides.csv")] == [
        "ok",
        "failed",
        "ok",
    ]


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (["heatmap"], "wsi tile"),
        (["infer", "--model", "densenet"], "madensenet"),
        (["tile", "a.svs", "--sizes", "big"], "256,512,768"),
    ],
)
def test_a_wrong_call_exits_with_2_and_a_remedy(tmp_path, call, remedy):
    result = wsi(*call, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert remedy in result.stderr


def test_a_missing_backbone_offline_is_explained(tmp_path):
    result = wsi("models", "--download", env={"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"})
    assert result.returncode == 1
    assert "offline" in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_models_and_version():
    listing = wsi("models").stdout
    assert all(f"{name}: metastasis" in listing for name in ("madensenet", "fgdnn", "amfnet"))
    assert re.fullmatch(r"wsi-pipeline \d+\.\d+\.\d+\n", wsi("--version").stdout)


def test_the_bundled_weights_stay_small():
    sizes = [path.stat().st_size for path in BUNDLED.values()]
    assert max(sizes) <= 15e6
    assert sum(sizes) <= 36e6
