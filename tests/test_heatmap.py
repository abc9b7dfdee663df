import json

import numpy as np
import pytest
from PIL import Image

from wsi_pipeline import heatmap, infer
from wsi_pipeline.errors import UsageError
from wsi_pipeline.heatmaps.colours import SCALE
from wsi_pipeline.heatmaps.raster import WindowRaster
from wsi_pipeline.predictions import Predictions

from .helpers import position_coded, write_tiff


def test_overlaps_are_averaged_and_gaps_stay_unscored():
    random = np.random.default_rng(0)
    corners = random.integers(-20, 150, (40, 2))
    boxes, tumour = np.hstack([corners, corners + 31]), random.random(40)
    raster = WindowRaster(Predictions(("a", "b"), boxes, np.column_stack([1 - tumour, tumour])))
    totals, counts = np.zeros((2, 220, 220))
    for (left, top, right, bottom), value in zip(boxes + 20, tumour, strict=True):
        totals[top:bottom, left:right] += value
        counts[top:bottom, left:right] += 1
    points = np.arange(-20, 200) + 0.5
    expected = totals / np.where(counts, counts, np.nan)
    np.testing.assert_allclose(raster.sample(points, points)[..., 1], expected, atol=1e-6)


@pytest.mark.parametrize("mpp", [0.25, 0.2431, 0.34, 0.5])
def test_cells_are_drawn_at_their_true_place(tmp_path, tiny_model, mpp):
    size = 9013, 2203
    path = write_tiff(tmp_path / "a.tif", position_coded(size, mpp), mpp, (1, 4))
    file = infer(path, tmp_path, model=tiny_model)[0].output
    table = np.loadtxt(file, delimiter=",", skiprows=1)
    true_edges = np.arange(100) * 256 / mpp
    for edges in (table[:, 0], table[:, 1], table[:, 0] + table[:, 2], table[:, 1] + table[:, 3]):
        assert np.abs(edges[:, None] - true_edges).min(1).max() <= 0.5

    table[:, 4:] = 1, 0
    table[-1, 4:] = 0, 1  # the far corner
    np.savetxt(file, table, "%d", ",", header=file.read_text().splitlines()[0], comments="")
    picture = np.asarray(Image.open(heatmap(output=tmp_path)[0].output)).astype(int)
    per_pixel = json.loads((tmp_path / "a" / "slide.json").read_bytes())["overview_mpp"] / mpp
    width, height = np.ceil(np.divide(size, per_pixel)).astype(int)
    rows, columns = np.nonzero(picture[:height, :width, 1] > picture[:height, :width, 2])
    assert np.abs([columns.min(), rows.min()] - table[-1, :2] / per_pixel).max() <= 1
    assert (columns.max(), rows.max()) == (width - 1, height - 1)


def test_unscored_glass_does_not_look_like_probability_zero(slide_path, tiny_model, tmp_path):
    infer(slide_path, tmp_path, model=tiny_model)
    glass = np.asarray(Image.open(heatmap(output=tmp_path)[0].output))[5, 5]
    assert np.ptp(glass) == 0
    assert np.ptp(SCALE, axis=1).min() > 50


def test_edited_predictions_and_unknown_classes_are_refused(slide_path, tiny_model, tmp_path):
    file = infer(slide_path, tmp_path, model=tiny_model)[0].output
    with pytest.raises(UsageError, match="has normal, tumor"):
        heatmap(output=tmp_path, class_name="stroma")
    file.write_text("\n".join(file.read_text().splitlines()[:-3]))
    assert "was edited" in heatmap(output=tmp_path)[0].error
