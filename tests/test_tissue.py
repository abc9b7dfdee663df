"""Masks of drawn slides whose truth is known. They are at 4 µm/px, so a 256 µm window is 64 px."""

import cv2
import numpy as np
import pytest

from wsi_pipeline import PatchStore, infer, tile
from wsi_pipeline.errors import UsageError

from .helpers import real, texture, write_image, write_tiff
from .test_annotations import asap, geojson, square

SIZE, WINDOW = (2000, 1500), 64
DARK, PINK, PALE, FAINT_IHC = (120, 70, 150), (215, 130, 180), (232, 215, 230), (222, 224, 238)
PENS = {"black": (30, 30, 35), "blue": (40, 90, 190), "green": (40, 130, 90), "red": (200, 25, 45)}


class Scene:
    def __init__(self, glass=(241, 240, 242)):
        self.random = np.random.default_rng(0)
        self.pixels = np.full((SIZE[1], SIZE[0], 3), glass, np.float32)
        self.truth = np.zeros(SIZE[::-1], bool)

    def tissue(self, centre, radii, colour, contrast=8, cells=0):
        """An ellipse; with `cells`, only the walls of spaces of that size, as in lung or fat."""
        shape = cv2.ellipse(np.zeros(SIZE[::-1], np.uint8), centre, radii, 0, 0, 360, 1, -1) > 0
        self.truth |= shape
        if cells:
            shape &= np.abs(texture(SIZE, 1, (128,) * 3, 40, cells / 4)[..., 0] - 128.0) < 6
        self.pixels[shape] = texture(SIZE, 2, colour, contrast, 0.7)[shape]
        return self

    def stroke(self, start, end, colour, width=90):
        """With soft edges, since ink lies above the focal plane."""
        cover = cv2.line(np.zeros(SIZE[::-1], np.float32), start, end, 1, width)
        self.pixels *= (np.divide(colour, 242)) ** cv2.GaussianBlur(cover, (0, 0), width / 15)[
            ..., None
        ]
        return self

    def tiled(self, folder, **options):
        noisy = np.clip(self.pixels + self.random.normal(0, 1, (*SIZE[::-1], 1)), 0, 255)
        path = write_tiff(folder / "a.tif", noisy.astype(np.uint8), 4)
        (outcome,) = tile(path, folder, mpp=4, sizes=[WINDOW], stride=WINDOW, **options)
        return PatchStore(outcome.output)


def with_pen(colour):
    scene = Scene().tissue((600, 700), (450, 500), PALE, 4)
    return scene.stroke((1300, 100), (1800, 1300), colour).stroke((100, 1350), (1200, 1400), colour)


def on_background(level):
    scene = Scene().tissue((700, 700), (400, 500), PINK)
    scene.pixels[:, 1300:] = scene.pixels[:100] = level
    return scene


def small_pieces(radius, spacing):
    scene = Scene()
    for x, y in np.mgrid[130:1900:spacing, 110:1400:spacing].reshape(2, -1).T.tolist():
        scene.tissue((x, y), (radius, radius), PINK)
    return scene


SCENES = {
    "edge to edge": lambda: Scene().tissue((1000, 750), (1500, 1500), PINK, 20),
    "pale beside dark": lambda: (
        Scene().tissue((500, 700), (400, 600), DARK).tissue((1400, 700), (400, 500), PALE, 4)
    ),
    "lung and fat": lambda: Scene().tissue((900, 750), (800, 600), PINK, cells=16),
    "faint IHC": lambda: Scene().tissue((900, 750), (600, 500), FAINT_IHC, 4),
    "fragments": lambda: small_pieces(20, 613),
    "microarray": lambda: small_pieces(110, 530),
    "black background": lambda: on_background(0),
    "grey background": lambda: on_background(140),
    "dim glass": lambda: Scene((165, 165, 165)).tissue((900, 750), (600, 500), DARK),
    "coverslip edge": lambda: (
        Scene().tissue((900, 800), (600, 500), PINK).stroke((0, 90), (2000, 104), (130,) * 3, 12)
    ),
} | {f"{name} pen": lambda colour=colour: with_pen(colour) for name, colour in PENS.items()}


@pytest.mark.parametrize("name", SCENES)
def test_tissue_is_kept_and_nothing_else(tmp_path, name):
    scene = SCENES[name]()
    padded = np.pad(scene.truth, [(0, -length % WINDOW) for length in SIZE[::-1]])
    share = padded.reshape(len(padded) // WINDOW, WINDOW, -1, WINDOW).mean((1, 3))
    kept = np.zeros(share.shape, bool)
    kept[tuple((scene.tiled(tmp_path).centres // WINDOW).T[::-1])] = True
    assert kept[share >= 0.05].mean() >= 0.98
    assert (share[kept] == 0).mean() <= 0.01


@pytest.mark.parametrize("pen", PENS)
def test_ink_across_tissue_stays_out_of_the_stain_statistics(tmp_path, pen):
    scene = Scene().tissue((1000, 750), (900, 650), PINK)
    clean = scene.tiled(tmp_path).settings.transform.source
    inked = (
        scene.stroke((200, 200), (1800, 1300), PENS[pen]).tiled(tmp_path).settings.transform.source
    )
    np.testing.assert_allclose(inked.mean + inked.std, clean.mean + clean.std, atol=0.3)


@pytest.mark.parametrize("name", ["own.png", "own.xml", "own.geojson"])
def test_the_users_mask_replaces_otsus(tmp_path, name):
    outline, hole = square(256, 128, 384), square(384, 256, 128)
    if name == "own.png":
        image = np.zeros((375, 500, 3), np.uint8)
        image[32:128, 64:160], image[64:96, 96:128] = 255, 0
        write_image(tmp_path / name, image)
    else:
        text = (
            asap(("Exclusion", hole), ("any", outline))
            if name == "own.xml"
            else geojson("any", outline, hole)
        )
        (tmp_path / name).write_text(text)
    store = SCENES["edge to edge"]().tiled(tmp_path, mask=tmp_path / name, min_tissue=0.5)
    cells = {(x, y) for x in range(4, 10) for y in range(2, 8)} - {(6, 4), (7, 4), (6, 5), (7, 5)}
    assert set(map(tuple, (store.centres // WINDOW).tolist())) == cells


def test_inference_keeps_to_the_users_mask_also_off_the_store(tmp_path, tiny_model):
    path = write_tiff(tmp_path / "a.tif", texture((2048, 1024)))
    mask = write_image(tmp_path / "m.png", np.uint8([[[255] * 3, [0] * 3]]))
    tile(path, tmp_path / "out", mask=mask, stain="none")
    assert infer(path, tmp_path / "out", model=tiny_model)[0].patches == 4
    assert tile(path, tmp_path / "out", mask="auto")[0].patches == 8
    assert not (tmp_path / "out" / "a" / "tiny" / "predictions.csv").exists()
    with pytest.raises(UsageError, match="fits one slide"):
        tile([path, mask], tmp_path / "out", mask=mask)


def test_fluorescence_is_refused(tmp_path):
    glow = texture((800, 800), mean=(0, 0, 0), contrast=60) * np.uint8([0, 1, 1])
    assert "fluorescence" in tile(write_tiff(tmp_path / "a.tif", glow), tmp_path)[0].error


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("fluorescence.ndpi", "fluorescence"),
        ("dicom", "too coarse"),
        ("tcga-no-mpp-jp2k.svs", "--input-mpp"),
        ("all-tissue-region.jpeg", "--input-mpp"),
    ],
)
def test_real_slides_that_must_be_refused(tmp_path, name, cause):
    assert cause in tile(real(f"slides/{name}"), tmp_path)[0].error
