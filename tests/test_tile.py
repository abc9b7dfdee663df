import pickle
import shutil
from collections import Counter, namedtuple
from contextlib import nullcontext

import numpy as np
import pytest
import zarr

from wsi_pipeline import Box, PatchDataset, PatchStore, export, open_slide, tile
from wsi_pipeline.errors import StoreError, UsageError
from wsi_pipeline.patches.grid import Grid
from wsi_pipeline.patches.windows import SlideImage
from wsi_pipeline.readers import Readers
from wsi_pipeline.slides.synthetic import SyntheticSlide
from wsi_pipeline.slides.tiff import TiffSlide

from .helpers import position_code, position_coded, rows_of, texture, write_tiff


@pytest.fixture(scope="module")
def store(slide_path, tmp_path_factory):
    (outcome,) = tile(slide_path, tmp_path_factory.mktemp("workspace"))
    return PatchStore(outcome.output)


@pytest.mark.parametrize("mpp", [0.25, 0.2431, 0.34, 0.5, 0.499, (0.26, 0.31)])
@pytest.mark.parametrize("size", [(9013, 1013), (1013, 9013)])
def test_patches_lie_where_their_centres_say(tmp_path, size, mpp):
    path = write_tiff(tmp_path / "a.tif", position_coded(size, mpp), mpp, (1, 4), tile=240)
    store = PatchStore(tile(path, tmp_path, stain="none")[0].output)
    extent = np.multiply(size, mpp)
    assert len(store) == np.prod(np.ceil(extent / 256))
    for index in (0, len(store) // 2, -2, -1):
        for side, patch in zip((256, 512, 768), store[index], strict=True):
            offsets = (np.arange(side) + 0.5 - side / 2) * 0.5
            x, y = np.meshgrid(
                *(offsets + middle for middle in store.centres[index] * np.array(mpp))
            )
            inside = (x > 0) & (y > 0) & (x < extent[0] - 1) & (y < extent[1] - 1)
            outside = (x < 0) | (y < 0) | (x > extent[0] + 1) | (y > extent[1] + 1)
            # A shift of one working pixel would be 8 levels; rounding the centre costs up to 4.
            assert np.abs(patch - position_code(x, y))[inside].max(initial=0) < 6
            assert (patch[outside] == 255).all()


def test_the_grid_covers_the_tissue_and_little_else(store, drawing):
    x, y = np.meshgrid(np.arange(0, drawing.size[0], 8), np.arange(0, drawing.size[1], 8))
    tissue, covered = drawing.in_tissue(x, y), np.zeros(x.shape, bool)
    for centre_x, centre_y in store.centres:
        window = (np.abs(x - centre_x) <= 257) & (np.abs(y - centre_y) <= 257)
        assert tissue[window].any()
        covered |= window
    assert covered[tissue].mean() > 0.998


def test_a_sliver_of_tissue_at_the_far_edges_is_covered(tmp_path):
    store = PatchStore(
        tile(write_tiff(tmp_path / "a.tif", texture((1027, 515))), tmp_path)[0].output
    )
    assert store.centres.tolist() == [[x, y] for y in (256, 768) for x in (256, 768, 1280)]


def test_blank_glass_has_no_tissue(tmp_path):
    glass = np.random.default_rng(0).normal(238, 3, (1100, 1100, 3)).astype(np.uint8)
    (outcome,) = tile(write_tiff(tmp_path / "a.tif", glass), tmp_path)
    assert (outcome.status, len(PatchStore(outcome.output))) == ("no-tissue", 0)
    assert export(output=tmp_path)[0].status == "no-tissue"
    assert rows_of(tmp_path / "slides.csv")[0]["status"] == "no-tissue"


def test_plain_zarr_reads_the_same_pixels_losslessly(tmp_path):
    pixels = texture((2300, 700))
    (outcome,) = tile(write_tiff(tmp_path / "a.tif", pixels), tmp_path, stain="none")
    group = zarr.open_group(outcome.output, mode="r")
    np.testing.assert_array_equal(np.moveaxis(group["0"][:], 0, -1), pixels)
    np.testing.assert_array_equal(group["centres"][:], PatchStore(outcome.output).centres)
    assert group["0"].shards == (3, 2048, 2048)
    (dataset,) = group.attrs["ome"]["multiscales"][0]["datasets"]
    assert dataset["coordinateTransformations"][0]["scale"] == [1, 0.5, 0.5]


def test_the_store_is_valid_ome_zarr(store):
    from ome_zarr_models.v05 import Image

    image = Image.from_zarr(zarr.open_group(store.path, mode="r"))
    assert [axis.unit for axis in image.ome_attributes.multiscales[0].axes[1:]] == [
        "micrometer"
    ] * 2


def test_a_jpeg_store_is_smaller_close_and_readable_by_zarr(store, slide_path, tmp_path):
    def size(folder):
        return sum(file.stat().st_size for file in folder.rglob("*"))

    lossy = PatchStore(tile(slide_path, tmp_path, codec="jpeg")[0].output)
    assert size(lossy.path) < size(store.path) / 3
    patch, (x, y) = lossy[17][1], lossy.working_centres[17]
    assert 0 < np.abs(patch.astype(int) - store[17][1]).mean() < 3
    codecs = pytest.importorskip("imagecodecs.zarr", reason="zarr reads JPEG from Python 3.12 on")
    codecs.register_codecs(verbose=False)
    theirs = zarr.open_group(lossy.path, mode="r")["0"][:, y - 256 : y + 256, x - 256 : x + 256]
    np.testing.assert_allclose(np.moveaxis(theirs, 0, -1), patch, atol=1)


def test_every_way_to_the_patches_agrees(store):
    workspace = store.path.parents[1]
    stacks = zarr.open_group(export(output=workspace)[0].output, mode="r")
    np.testing.assert_array_equal(stacks["centres"][:], store.centres)
    assert stacks["768"].shape == store.patches(768).shape == (len(store), 768, 768, 3)
    for index in (0, 17, len(store) - 1):
        small, middle, large = store[index]
        np.testing.assert_array_equal(small, large[256:512, 256:512])
        np.testing.assert_array_equal(middle, large[128:640, 128:640])
        np.testing.assert_array_equal(stacks["256"][index], small)
        np.testing.assert_array_equal(store.patches(512)[index].compute(), middle)
        patches, centre = pickle.loads(pickle.dumps(PatchDataset(store.path)))[index]
        np.testing.assert_array_equal(patches[2].permute(1, 2, 0), large)
        np.testing.assert_array_equal(centre, store.centres[index])


def test_what_was_not_stored_is_never_read_as_glass(store):
    with pytest.raises(StoreError, match="never stored"):
        store.read(Box(0, 0, 64, 64))
    with pytest.raises(UsageError, match="no patches of 2048"):
        store.patches(2048)


@pytest.mark.parametrize("damage", ["delete", "flip"])
def test_a_damaged_store_is_an_error(store, tmp_path, damage):
    copy = shutil.copytree(store.path, tmp_path / "copy.zarr")
    shard = copy / "0" / "c" / "0" / "0" / "0"
    if damage == "delete":
        shard.unlink()
    else:
        content = bytearray(shard.read_bytes())
        content[len(content) // 2] ^= 1
        shard.write_bytes(content)
    with pytest.raises(StoreError, match="damaged"):
        list(PatchStore(copy))


@pytest.fixture
def without_readers(monkeypatch):
    """A patched function would not be patched in another process."""

    def call(readers, subject, function, *arguments, progress=None):
        return function(*arguments, *filter(None, [progress]))

    monkeypatch.setattr(Readers, "call", call)


def test_each_source_tile_is_decoded_about_once(tmp_path, monkeypatch, without_readers):
    path = SyntheticSlide((9001, 7001), 0.2431).write(tmp_path / "a.svs", tile=240)
    decoded, read_tile = Counter(), TiffSlide._read_tile

    def counting(self, level, box):
        decoded[level, box] += level.index == 0
        return read_tile(self, level, box)

    monkeypatch.setattr(TiffSlide, "_read_tile", counting)
    tile(path, tmp_path, workers=2)
    assert 500 < decoded.total() < 1.2 * len(+decoded)


def test_the_result_does_not_depend_on_the_number_of_workers(store, slide_path, tmp_path):
    other = PatchStore(tile(slide_path, tmp_path, workers=5)[0].output)
    np.testing.assert_array_equal(other.patches(512).compute(), store.patches(512).compute())


@pytest.fixture(scope="module")
def large_slide(tmp_path_factory):
    """Large enough to be shared among readers."""
    return SyntheticSlide((9001, 7001), 0.499).write(tmp_path_factory.mktemp("large") / "a.svs")


def test_readers_that_share_a_slide_store_every_pixel_of_it(large_slide, tmp_path):
    totals, steps = [], []

    def progress(description, total, unit):
        totals.append(total)
        return nullcontext(steps.append)

    store = PatchStore(tile(large_slide, tmp_path, workers=12, progress=progress)[0].output)
    assert totals == [sum(steps)]
    assert sum(steps) > 500
    with open_slide(large_slide) as slide:
        direct = SlideImage(slide, 0.5, store.settings.transform)
        for centre, (*_, patch) in zip(store.working_centres, store, strict=True):
            np.testing.assert_array_equal(patch, direct.read(Box.around(centre, 768)))


def fail_below(monkeypatch, top, cause):
    cell = SlideImage.cell

    def failing(self, box):
        if box.top > top:
            raise OSError(cause)
        return cell(self, box)

    monkeypatch.setattr(SlideImage, "cell", failing)


def test_a_failure_in_one_readers_share_leaves_no_store(
    large_slide, tmp_path, monkeypatch, without_readers
):
    fail_below(monkeypatch, 5000, "Input/output error")
    assert "Input/output error" in tile(large_slide, tmp_path, workers=2)[0].error
    left = {path.name for path in (tmp_path / "a").iterdir()}
    assert not [name for name in left if "draft" in name or name in ("patches.zarr", "tissue.png")]


def test_a_failure_midway_leaves_the_earlier_store_whole(
    slide_path, tmp_path, monkeypatch, without_readers
):
    before = tile(slide_path, tmp_path)[0]
    fail_below(monkeypatch, 2048, "No space left on device")
    assert "No space" in tile(slide_path, tmp_path, stride=256)[0].error
    assert len(list(PatchStore(before.output))) == before.patches
    assert not list(before.output.parent.glob(".*draft*"))


def test_lack_of_space_is_reported_before_any_pixel_is_written(
    slide_path, tmp_path, monkeypatch, without_readers
):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(10**6))
    monkeypatch.setattr(SlideImage, "cell", lambda *_: pytest.fail("the work was started"))
    error = tile(slide_path, tmp_path)[0].error
    assert error.startswith(f"{tmp_path / 'node' / 'patches.zarr'}: needs")
    assert "the disk has 1 MB free" in error
    assert not (tmp_path / "node" / "patches.zarr").exists()


@pytest.mark.parametrize(
    "wrong",
    [
        {"sizes": (255,)},
        {"stride": 0},
        {"min_tissue": 50},
        {"mpp": 0},
        {"input_mpp": 40_000},
        {"workers": 0},
    ],
)
def test_wrong_options_are_refused(slide_path, tmp_path, wrong):
    with pytest.raises(UsageError, match=f"--{next(iter(wrong)).replace('_', '-')}"):
        tile(slide_path, tmp_path, **wrong)


@pytest.mark.parametrize("size", [96, 160, 186, 256])
def test_the_default_store_serves_any_small_window(store, size):
    centres = Grid((size,), size, 0).centres(store.frame, store.mask)
    assert len(centres) > len(store)
    assert store.covers(centres, size)
