"""What `wsi heatmap` measures and writes, read back by other libraries."""

import json

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image
from skimage import measure

from wsi_pipeline import heatmap, infer
from wsi_pipeline.geometry import Frame
from wsi_pipeline.heatmaps import regions
from wsi_pipeline.heatmaps.colours import class_colours
from wsi_pipeline.heatmaps.raster import WindowRaster
from wsi_pipeline.predictions import Predictions

from .helpers import overwrite_predictions, rows_of, texture, write_checkpoint, write_tiff


@pytest.mark.parametrize("seed", range(5))
def test_regions_equal_scikit_images_components(seed, monkeypatch):
    monkeypatch.setattr(regions, "_CELLS_AT_ONCE", 100)  # several bands
    values = np.random.default_rng(seed).random((23, 31)).astype(np.float32)
    corners = 10 * np.argwhere(np.ones_like(values))[:, ::-1]
    table = np.column_stack([1 - values.ravel(), values.ravel()])
    raster = WindowRaster(Predictions(("a", "b"), np.hstack([corners, corners + 10]), table))
    found = regions.find_regions(raster, Frame((310, 230), (100, 100), 100), 1, 0.4)
    labels = measure.label(values >= 0.4, connectivity=1)
    assert len(found) == labels.max()
    assert any(region.outline.interiors for region in found)
    y, x = np.indices(values.shape) * 10 + 5
    for region in found:
        cells = shapely.contains_xy(region.outline, x, y)
        assert region.outline.is_valid
        np.testing.assert_array_equal(cells, labels == labels[cells][0])
        assert (region.area_mm2, region.peak) == pytest.approx((cells.sum(), values[cells].max()))


def ring(x, y):
    """The eight windows around the one at (1536, 1536), at 0.25 µm/px."""
    tumour = 0.8 * (0 < max(abs(x - 1536), abs(y - 1536)) < 1100) + 0.1 * (x < 1000 > y)
    return 1 - tumour, tumour


@pytest.fixture(scope="module")
def drawn(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ring")
    path = write_tiff(folder / "a.tif", texture((4096, 3072)), 0.25, (1, 4))
    overwrite_predictions(infer(path, folder, model=tiny_model)[0].output, ring)
    return heatmap(output=folder)[0].output.parent


def test_the_geojson_is_in_qupaths_form_with_its_hole_and_measures(drawn):
    (feature,) = json.loads((drawn / "regions.geojson").read_bytes())["features"]
    expected = shapely.box(0, 0, 3072, 3072) - shapely.box(1024, 1024, 2048, 2048)
    assert shapely.geometry.shape(feature["geometry"]).equals(expected)
    assert feature["properties"] == {
        "objectType": "annotation",
        "classification": {"name": "tumor", "color": [230, 159, 0]},
        "measurements": {
            "area_mm2": pytest.approx(8 * 0.256**2),
            "longest_diameter_mm": pytest.approx(0.768 * 2**0.5, abs=1e-4),
            "peak_probability": 0.9,
        },
    }


def test_the_table_has_the_slides_figures(drawn):
    (row,) = rows_of(drawn.parents[1] / "slides.csv")
    figures = [float(row[name]) for name in ("tissue_mm2", "share_tumor", "largest_region_mm2")]
    assert figures == pytest.approx([1.024 * 0.768, 8 / 12, 8 * 0.256**2], abs=1e-3)
    assert (row["task"], row["regions"]) == ("a test (none)", "1")


def test_the_pyramid_lies_on_the_slide(drawn):
    with tifffile.TiffFile(drawn / "heatmap.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert [channel["Name"] for channel in pixels["Channel"]] == ["normal", "tumor"]
    _, channels = cv2.imreadmulti(drawn / "heatmap.ome.tif", flags=cv2.IMREAD_UNCHANGED)  # libtiff
    centres = (np.indices(channels[0].shape) + 0.5) * pixels["PhysicalSizeX"] / 0.25
    y, x = centres // 1024 * 1024 + 512
    assert channels[0].shape[1] * pixels["PhysicalSizeX"] == 4096 * 0.25
    np.testing.assert_allclose(channels, 255 * np.array(np.vectorize(ring)(x, y)), atol=0.51)


def test_a_long_slides_pyramid_has_levels_and_leaves_glass_at_zero(tmp_path):
    pixels = texture((5000, 600))
    pixels[:, 2500:] = 245
    model = write_checkpoint(tmp_path / "m.safetensors", sizes=(64,))
    infer(write_tiff(tmp_path / "a.tif", pixels), tmp_path, model=model)
    with tifffile.TiffFile(heatmap(output=tmp_path)[0].output.with_name("heatmap.ome.tif")) as file:
        totals = [level.asarray().sum(0) for level in file.series[0].levels]
    assert [total.shape[1] for total in totals] == [625, 313, 157]
    for total in totals:
        middle = total.shape[1] // 2
        assert (np.abs(total[:-1, : middle - 1].astype(int) - 255) <= 1).all()
        assert not total[:, middle + 12 :].any()


def test_more_classes_get_a_class_map_and_regions_of_each_but_normal(tmp_path):
    classes = "normal", "stroma", "=tumour"
    model = write_checkpoint(tmp_path / "m.safetensors", classes=classes)
    path = write_tiff(tmp_path / "a.tif", texture((1536, 512), contrast=5))
    table = infer(path, tmp_path, model=model)[0].output
    overwrite_predictions(table, lambda x, y: 0.1 + 0.7 * (np.arange(3) == x // 512))

    def drawn(**options):
        (outcome,) = heatmap(output=tmp_path, **options)
        features = json.loads(table.with_name("regions.geojson").read_bytes())["features"]
        layer = np.asarray(Image.open(table.with_name("layer.png")))[9, 9::512, :3]
        return outcome, sorted(f["properties"]["classification"]["name"] for f in features), layer

    outcome, names, layer = drawn()
    assert names == ["=tumour", "stroma"]
    np.testing.assert_array_equal(layer, class_colours(3))
    assert outcome.summary.findings.shares == pytest.approx(dict.fromkeys(classes, 1 / 3), abs=1e-3)
    assert rows_of(tmp_path / "slides.csv")[0]["score_class"] == "'=tumour"
    _, names, layer = drawn(class_name="Stroma")
    assert names == ["stroma"]
    assert layer[0].tolist() == layer[2].tolist() != layer[1].tolist()
