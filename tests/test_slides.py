import gc
import shutil
import weakref

import cv2
import numpy as np
import openslide
import psutil
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from wsi_pipeline import Box, open_slide
from wsi_pipeline.errors import SlideError
from wsi_pipeline.slides.base import true_downsample
from wsi_pipeline.slides.openslide import OpenSlideSlide
from wsi_pipeline.slides.resample import Resampled
from wsi_pipeline.slides.tiff import TiffSlide

from .helpers import real, texture, write_image, write_tiff

CODECS = {
    "raw": {},
    "deflate": {"compression": "zlib", "predictor": True},
    "lzw": {"compression": "lzw"},
    "jpeg-ycbcr": {"compression": "jpeg"},
    "jpeg-rgb": {
        "compression": "jpeg",
        "compressionargs": {"outcolorspace": "rgb"},
        "subsampling": (1, 1),
    },
}


def assert_equals_openslide(path):
    with open_slide(path) as slide, openslide.OpenSlide(path) as reference:
        assert isinstance(slide, TiffSlide)
        assert [level.size for level in slide.levels] == list(reference.level_dimensions)
        expected = np.asarray(reference.read_region((0, 0), 0, slide.size).convert("RGB"))
        np.testing.assert_array_equal(slide.read(Box(0, 0, *slide.size)), expected)


@pytest.mark.parametrize("codec", CODECS)
def test_direct_reader_equals_openslide(tmp_path, codec):
    assert_equals_openslide(
        write_tiff(tmp_path / "a.tif", texture((701, 533)), 0.5, (1, 2), **CODECS[codec])
    )


def test_direct_reader_equals_openslide_on_the_synthetic_slide(slide_path):
    assert_equals_openslide(slide_path)


@pytest.mark.parametrize("name", ["cmu-1-small-region.svs", "tcga-no-mpp-jp2k.svs"])
def test_direct_reader_equals_openslide_on_real_slides(name):
    assert_equals_openslide(real(f"slides/{name}"))


@pytest.mark.parametrize("mpp", [0.5, 0.73, 2.0])
def test_both_readers_give_the_same_working_pixels(tmp_path, mpp):
    path = write_tiff(tmp_path / "a.tif", texture((2048, 1024)), 0.25, (1, 4), compression="zlib")
    with open_slide(path) as direct, OpenSlideSlide(path) as general:
        frame = direct.frame(mpp)
        first, second = (Resampled(slide, frame).read(frame.bounds) for slide in (direct, general))
    np.testing.assert_array_equal(first, second)


def test_beyond_the_edges_is_white(tmp_path):
    pixels = texture((300, 200))
    with open_slide(write_tiff(tmp_path / "a.tif", pixels)) as slide:
        region = slide.read(Box(-10, -20, 330, 240))
    expected = np.pad(pixels, ((20, 40), (10, 30), (0, 0)), constant_values=255)
    np.testing.assert_array_equal(region, expected)


@pytest.mark.parametrize(
    ("source_mpp", "tolerance"), [(0.5, 0), (0.25, 1), (0.125, 1), (0.4, 1), (0.3125, 1), (0.48, 3)]
)
def test_shrinking_averages_over_areas(tmp_path, source_mpp, tolerance):
    pixels = texture((1200, 600), grain=0.8)
    with open_slide(write_tiff(tmp_path / "a.tif", pixels, source_mpp)) as slide:
        frame = slide.frame(0.5)
        result = Resampled(slide, frame).read(frame.bounds)
    expected = cv2.resize(pixels, frame.bounds[2:], interpolation=cv2.INTER_AREA)
    assert np.abs(result.astype(int) - expected).max() <= tolerance


def test_jpeg_decoded_at_half_scale_is_the_average_of_four_pixels(tmp_path):
    path = write_tiff(
        tmp_path / "a.tif", texture((960, 480), contrast=12), 0.25, tile=240, **CODECS["jpeg-rgb"]
    )
    with open_slide(path) as slide:
        full = slide.read(Box(0, 0, 960, 480))
        half = Resampled(slide, slide.frame(0.5)).read(Box(0, 0, 480, 240))
    assert np.abs(half - full.reshape(240, 2, 480, 2, 3).mean((1, 3))).max() <= 1.5


@pytest.fixture(
    scope="module", params=[(open_slide, 0.499), (open_slide, 0.34), (OpenSlideSlide, 0.1213)]
)
def resampled(request, tmp_path_factory):
    opener, mpp = request.param
    path = tmp_path_factory.mktemp("pieces") / "a.tif"
    with opener(write_tiff(path, texture((2503, 1709), grain=0.7), mpp, (1, 4))) as slide:
        image = Resampled(slide, slide.frame(0.5))
        yield image, image.read(Box(-50, -50, 1200, 1200))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(-50, 600), st.integers(-50, 600), st.integers(1, 600), st.integers(1, 600))
def test_any_piece_equals_that_part_of_the_whole(resampled, left, top, width, height):
    image, whole = resampled
    piece = image.read(Box(left, top, left + width, top + height))
    np.testing.assert_array_equal(piece, whole[top + 50 :, left + 50 :][:height, :width])


def test_a_level_just_over_four_times_smaller_is_still_used(tmp_path):
    path = write_tiff(tmp_path / "a.tif", texture((1027, 515)), 0.125, (1, 4))
    with open_slide(path) as slide:
        level = slide.level_for(slide.frame(0.5).scale)
    assert (level.index, level.shrink, level.downsample) == (1, 1, (4, 4))


def test_padding_to_whole_tiles_does_not_change_a_levels_factor():
    assert true_downsample((10_000, 6_000), (1280, 768), tile=(256, 256)) == (8, 8)


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"resolution": (72, 72), "resolutionunit": "INCH"},
        {"resolution": (10, 10), "resolutionunit": "CENTIMETER"},
    ],
)
def test_missing_or_placeholder_resolution_is_refused(tmp_path, tags):
    path = write_tiff(tmp_path / "a.tif", texture((300, 300)), mpp=None, **tags)
    with open_slide(path) as slide, pytest.raises(SlideError, match="--input-mpp"):
        slide.frame(0.5)
    with open_slide(path, input_mpp=0.25) as slide:
        assert slide.frame(0.5).bounds == Box(0, 0, 150, 150)


def test_a_far_coarser_slide_is_refused(tmp_path):
    path = write_tiff(tmp_path / "a.tif", texture((300, 300)), mpp=4)
    with open_slide(path) as slide, pytest.raises(SlideError, match="too coarse"):
        slide.frame(0.5)


def test_ome_tiff_gives_its_pixels_and_its_units(tmp_path):
    pixels = texture((500, 300))
    sizes = {f"PhysicalSize{axis}": 250 for axis in "XY"} | {
        f"PhysicalSize{a}Unit": "nm" for a in "XY"
    }
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, metadata=sizes, rowsperstrip=37)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert slide.mpp == (0.25, 0.25)
        np.testing.assert_array_equal(slide.read(Box(0, 0, 500, 300)), pixels)


def test_transparency_is_glass(tmp_path):
    pixels = np.dstack([texture((64, 64)), np.zeros((64, 64), np.uint8)])
    pixels[:, :32, 3] = 255
    cv2.imwrite(str(tmp_path / "a.png"), pixels[..., [2, 1, 0, 3]])
    with open_slide(tmp_path / "a.png") as slide:
        region = slide.read(Box(0, 0, 64, 64))
    np.testing.assert_array_equal(region[:, :32], pixels[:, :32, :3])
    assert (region[:, 32:] == 255).all()


def test_a_corrupt_tile_is_an_error_that_says_where(tmp_path):
    path = write_tiff(tmp_path / "a.tif", texture((512, 512)), compression="jpeg")
    with tifffile.TiffFile(path, mode="r+") as file:
        counts = file.pages.first.tags["TileByteCounts"]
        counts.overwrite((*counts.value[:3], counts.value[3] // 2))
    with open_slide(path) as slide, pytest.raises(SlideError, match="x=256, y=256 is corrupt"):
        slide.read(Box(0, 0, 512, 512))


@pytest.mark.parametrize("share", [0, 0.0001, 0.5])
def test_a_truncated_file_is_refused(tmp_path, share):
    path = write_tiff(tmp_path / "a.tif", texture((600, 600)))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(SlideError, match=r"a\.tif"):
        open_slide(path)


def test_a_plain_image_never_has_a_resolution_of_its_own(tmp_path):
    with open_slide(write_image(tmp_path / "a.jpg", texture((64, 64)))) as slide:
        assert slide.stated_mpp is None


def test_a_dropped_slide_is_freed_and_closed_without_the_garbage_collector(slide_path, tmp_path):
    slide_path = shutil.copy(slide_path, tmp_path)
    gc.disable()
    try:
        slide = open_slide(slide_path)
        slide.read(Box(0, 0, 500, 500))
        remains = weakref.ref(slide)
        assert str(slide_path) in [file.path for file in psutil.Process().open_files()]
        del slide
        assert remains() is None
        assert str(slide_path) not in [file.path for file in psutil.Process().open_files()]
    finally:
        gc.enable()
