import json

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image
from sklearn import metrics

from wsi_pipeline import evaluate, explain, infer, run, train
from wsi_pipeline.annotations.rasterise import rasterise
from wsi_pipeline.errors import DataError, UsageError
from wsi_pipeline.evaluation.masks import mask_scores
from wsi_pipeline.geometry import Box, Frame, windows_around
from wsi_pipeline.inference.blending import Blender
from wsi_pipeline.training.judge import judge_masks

from .helpers import annotated_drawing, rows_of, texture, write_checkpoint, write_image, wsi

QUICK = {"batch_size": 8, "rates": {"new": 3e-3, "pretrained": 3e-3}, "device": "cpu"}


def untrained(path, **inputs):
    shape = {"sizes": (64,), "input_size": 64, "dense": True} | inputs
    return write_checkpoint(path, architecture="cpmjanet", **shape)


def test_scores_equal_other_implementations():
    y, x = np.indices((60, 80))
    truth = np.hypot(x - 30, y - 25) < 14
    found = 1 / (1 + np.exp(np.hypot(x - 34, y - 24) / 2 - 6))
    scores, pair = mask_scores(found, truth), (truth.ravel(), found.ravel() >= 0.5)
    assert scores == pytest.approx(
        {
            "dice": metrics.f1_score(*pair),
            "iou": metrics.jaccard_score(*pair),
            "f_measure": metrics.fbeta_score(*pair, beta=0.5**0.5),
            "mae": metrics.mean_absolute_error(truth.ravel(), found.ravel()),
            "s_measure": 0.84682285,  # PySODMetrics 1.6.2 on these arrays, without its rescaling
        }
    )
    clean = mask_scores(np.full((9, 9), 0.2), np.zeros((9, 9), bool))
    assert (clean["dice"], clean["s_measure"]) == (1, pytest.approx(0.8))


def test_outlines_become_the_pixels_whose_centres_they_hold():
    area = shapely.Point(300, 200).buffer(150) - shapely.Point(320, 190).buffer(60)
    y, x = (np.mgrid[40:140, 100:260] + 0.5) * 2
    found = rasterise(area, Frame((999, 999), (0.25, 0.25), 0.5), Box(100, 40, 260, 140))
    wrong = found != shapely.contains_xy(area, x, y)
    assert found.any()
    assert shapely.distance(area.boundary, shapely.points(x[wrong], y[wrong])).max(initial=0) < 1


def blend(values_of, stride=90):
    """Windows of 120 px over a slide, into cells of 4 px; and the most chunks ever held."""
    bounds, held = Box(0, 0, 2500, 9000), 0
    centres = np.mgrid[stride // 2 : 9040 : stride, stride // 2 : 2540 : stride].reshape(2, -1)
    windows, blended = windows_around(centres.T[:, ::-1], 120), np.full((2250, 625), np.nan)

    def deliver(box, probabilities):
        blended[box.top : box.bottom, box.left : box.right] = probabilities

    blender = Blender(windows, bounds, 4, deliver)
    for number, window in enumerate(windows):
        blender.add(number, np.float32(values_of(number, window)))
        held = max(held, len(blender._sums))
    for (left, top, right, bottom), peak in zip(windows.clip(0), blender.peaks, strict=True):
        cells = blended[(top + 1) // 4 : (bottom + 1) // 4, (left + 1) // 4 : (right + 1) // 4]
        assert peak == cells.max(initial=0)
    return blended, held


def test_blending_keeps_each_value_in_its_place_and_holds_only_a_border():
    def field(x, y):
        return 0.5 + np.sin(x / 90) * np.cos(y / 70) / 2

    steps = (np.arange(30) + 0.5) * 4
    blended, held = blend(lambda _, own: field(own[0] + steps, own[1] + steps[:, None]))
    y, x = (np.indices(blended.shape) + 0.5) * 4
    np.testing.assert_allclose(blended, field(x, y), atol=0.002)
    assert held <= 6  # of 27


def test_windows_that_disagree_leave_no_seam():
    blended, _ = blend(lambda number, _: np.full((30, 30), number % 2), stride=60)
    assert np.ptp(blended) > 0.9
    assert max(np.abs(np.diff(blended, axis=axis)).max() for axis in (0, 1)) < 0.15


def frame(seed, size, polyp=True):
    random, mask = np.random.default_rng(seed), np.zeros(size[::-1], np.uint8)
    centre, radii = random.uniform(0.3, 0.7, 2) * size, random.uniform(0.15, 0.3, 2) * size
    cv2.ellipse(mask, (centre.tolist(), (2 * radii).tolist(), 0), 255 * polyp, cv2.FILLED)
    inside, outside = texture(size, seed, (230, 190, 90), 9), texture(size, seed, (160, 70, 70), 9)
    return np.where(mask[..., None], inside, outside), mask[..., None]


def test_frames_train_evaluate_and_get_masks_of_their_own_size(tmp_path):
    for seed in range(48):
        image, mask = frame(seed, (70 + seed, 60), polyp=seed % 6 > 0)
        write_image(tmp_path / "data" / "Images" / f"{seed}.jpg", image)
        write_image(tmp_path / "data" / "masks" / f"{seed}_mask.png", mask)
    start = untrained(tmp_path / "s.safetensors", mpp=None)
    settings = {"epochs": 3, "samples_per_epoch": 160, "stain": "none", "stain_augmentation": False}
    (trained,) = train(tmp_path / "data", tmp_path / "polyps", model=start, **settings, **QUICK)
    result = wsi("evaluate", "data", "--model", "polyps", "--json", cwd=tmp_path)
    report = json.loads(result.stdout)
    assert min(trained.scores["test_dice"], report["dice"], report["s_measure"]) > 0.85

    (image, truth), (clean, _) = frame(99, (300, 170)), frame(98, (90, 120), polyp=False)
    write_image(tmp_path / "new" / "polyp.png", image)
    write_image(tmp_path / "new" / "clean.png", clean)
    for tta in (False, True):
        (done,) = infer(
            output=tmp_path / "o", model=trained.folder, images=tmp_path / "new", tta=tta
        )
        found, nothing = (
            np.asarray(Image.open(done.output.parent / "masks" / f"{name}.png"))
            for name in ("polyp", "clean")
        )
        assert metrics.f1_score(truth.ravel() > 0, found.ravel() > 0) > 0.85
        np.testing.assert_array_equal(nothing, np.zeros((120, 90)))
    assert Image.open(done.output.parent / "overlays" / "polyp.png").size == (300, 170)
    assert [row["class"] for row in rows_of(done.output)] == ["normal", "tumor"]
    assert explain(tmp_path / "new" / "polyp.png", tmp_path / "o", model=trained.folder)[0].exists()

    with pytest.raises(DataError, match="this model needs class folders"):
        train(tmp_path / "data", tmp_path / "wrong", model="fgdnn", dry_run=True)
    (tmp_path / "data" / "masks" / "7_mask.png").unlink()
    with pytest.raises(DataError, match=r"7\.jpg: has no masks"):
        train(tmp_path / "data", tmp_path / "wrong", model=start, dry_run=True)


def test_trained_on_slides_it_outlines_a_lesion_on_another(manifest, tmp_path):
    start = untrained(tmp_path / "s.safetensors", sizes=(256,), stride=192)
    settings = {"epochs": 4, "samples_per_epoch": 480, "patches_per_slide": 60, **QUICK}
    # Statistics from batches of eight, and random stains, make so short a run erratic.
    settings |= {"freeze_norms": True, "stain_augmentation": False}
    (trained,) = train(manifest, tmp_path / "run", model=start, **settings)
    (outcome,) = run(manifest.parent / "5.svs", tmp_path / "out", model=trained.folder)
    largest, *_ = json.loads(outcome.output.with_name("regions.geojson").read_bytes())["features"]
    outline = shapely.geometry.shape(largest["geometry"])
    x, y = np.meshgrid(np.arange(4, 2600, 8), np.arange(4, 2000, 8))
    truth, found = annotated_drawing(5).in_lesion(x, y), shapely.contains_xy(outline, x, y)
    dice = metrics.f1_score(truth.ravel(), found.ravel())
    assert dice > 0.96
    assert np.hypot(x[found].mean() - x[truth].mean(), y[found].mean() - y[truth].mean()) < 12
    report = evaluate(manifest, tmp_path / "out", model=trained.folder)
    assert report["dice"] == pytest.approx(dice, abs=0.03)


def test_a_stray_pixel_in_clear_windows_does_not_choose_a_slides_epoch():
    # Areas shared, found and true: a window on the lesion, and one on normal tissue.
    precise = np.array([[980, 990, 1000], [0, 1, 0]])
    rough = np.array([[500, 1000, 1000], [0, 0, 0]])
    on_slides = [judge_masks(areas, "valid", on_slides=True) for areas in (precise, rough)]
    assert [own["valid_loss"] for own in on_slides] == pytest.approx([31 / 1991, 0.5])
    assert judge_masks(rough, "valid", on_slides=False)["valid_dice"] == 0.75


def test_without_weights_it_says_how_to_train(tmp_path):
    with pytest.raises(UsageError, match="wsi train DATA --model cpmjanet"):
        infer(output=tmp_path, model="cpmjanet")


def test_a_failed_download_is_no_random_start(manifest, tmp_path):
    call = "train", manifest, "--model", "cpmjanet", "--patches-per-slide", 1, "-o", "run"
    result = wsi(*call, cwd=tmp_path, env={"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"})
    assert result.returncode == 1
    assert "pvt_v2_b2.in1k: is not in the local cache" in result.stderr
    assert not (tmp_path / "run" / "best.safetensors").exists()
