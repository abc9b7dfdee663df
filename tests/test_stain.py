import numpy as np
import pytest
from skimage.color import rgb2lab

from wsi_pipeline import PatchStore, tile
from wsi_pipeline.stain import DEFAULT_TARGET, WHITE, Stain, glass_colour

from .helpers import texture, write_image, write_tiff

TINTED_GLASS = (236, 230, 240)


def lab_statistics(pixels):
    lab = rgb2lab(pixels).reshape(-1, 3)
    return lab.mean(0), lab.std(0)


def stored_slide(folder, tissue, **options):
    """Tissue on the left of a slide, and tinted glass on the right; as the store has them."""
    pixels = np.hstack([tissue, np.full((1024, 512, 3), TINTED_GLASS, np.uint8)])
    (outcome,) = tile(write_tiff(folder / "a.tif", pixels, 0.5, (1, 4)), folder, **options)
    store = PatchStore(outcome.output)
    return np.hsplit(store.read(store.frame.bounds._replace(right=1100)), [1024])


def test_tissue_takes_the_targets_statistics_and_glass_turns_white(tmp_path):
    # So fine a grain vanishes from any overview, whose deviation would be several times too low.
    tissue, glass = stored_slide(
        tmp_path, texture((1024, 1024), mean=(160, 100, 130), contrast=18, grain=0.4)
    )
    mean, std = lab_statistics(tissue)
    np.testing.assert_allclose(mean, DEFAULT_TARGET.mean, atol=1)
    np.testing.assert_allclose(std, DEFAULT_TARGET.std, rtol=0.08)
    assert glass.min() >= 253


def test_a_target_image_replaces_the_default(tmp_path):
    target = texture((200, 200), seed=1, mean=(150, 90, 160), contrast=20)
    tissue, _ = stored_slide(
        tmp_path,
        texture((1024, 1024), contrast=15),
        stain_target=write_image(tmp_path / "t.png", target),
    )
    np.testing.assert_allclose(lab_statistics(tissue), lab_statistics(target), atol=0.7)


def test_one_transform_serves_the_whole_slide(tmp_path):
    pixels = texture((1024, 1024), contrast=15)
    pixels[512:] = texture((1024, 512), mean=(110, 60, 140), contrast=15)
    pixels[900:964, 900:964] = pixels[:64, :64]
    tissue, _ = stored_slide(tmp_path, pixels)
    np.testing.assert_array_equal(tissue[900:964, 900:964], tissue[:64, :64])
    assert tissue[:512].mean() > tissue[512:].mean() + 40


def test_the_table_agrees_with_the_formula():
    transform = Stain().fit(texture((200, 200), contrast=40), TINTED_GLASS)
    colours = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    error = np.abs(transform.look_up(colours).astype(int) - transform.map(colours))
    assert np.percentile(error, 99.9) <= 2
    assert error.mean() < 0.2


@pytest.mark.parametrize("colour", [(0, 0, 0), (200, 100, 180), (240, 240, 240), (255, 255, 255)])
def test_a_flat_image_stays_flat_and_finite(colour):
    with np.errstate(all="raise"):
        result = Stain().normalise_loose(np.full((32, 32, 3), colour, np.uint8))
    assert (result == result[0, 0]).all()
    expected = (100, 0, 0) if min(colour) >= 240 else DEFAULT_TARGET.mean
    np.testing.assert_allclose(lab_statistics(result)[0], expected, atol=1)


def test_glass_is_told_from_the_scanners_white_and_from_tissue():
    image = np.full((100, 300, 3), 255, np.uint8)
    image[:, :40], image[:, 40:120] = TINTED_GLASS, texture((80, 100))
    assert glass_colour(image) == TINTED_GLASS
    assert glass_colour(texture((100, 100))) == WHITE
