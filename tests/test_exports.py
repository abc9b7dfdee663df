"""Each format, read back by another library, for a slide whose scanned area has an offset."""

import json
import runpy
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import shapely
import torch
from defusedxml import minidom
from PIL import Image

from wsi_pipeline import export, heatmap, infer, open_slide, tile
from wsi_pipeline.errors import UsageError
from wsi_pipeline.stain import Stain

from .helpers import annotated_drawing, overwrite_predictions, texture, write_checkpoint
from .leica import write_leica

ORIGIN = 1024, 512


def islands(x, y):
    """A ring of 5×5 windows of 256 px, with an island in its hole."""
    distance = max(abs(x - ORIGIN[0] - 640), abs(y - ORIGIN[1] - 640)) // 256
    tumour = {0: 0.9, 2: 0.7}.get(distance, 0.1)
    return 1 - tumour, tumour


def expected_area():
    def square(half):
        return shapely.Point(np.add(ORIGIN, 640)).buffer(half, cap_style="square")

    return square(640) - square(384) | square(128)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """The workspace, the slide's pixels within their canvas, and the table of predictions."""
    folder, pixels = tmp_path_factory.mktemp("offset"), texture((1536, 1280), grain=9)
    path = write_leica(folder / "a.scn", pixels, ORIGIN)
    with open_slide(path) as slide:
        assert slide.origin == ORIGIN
    model = write_checkpoint(folder / "m.safetensors", sizes=(256,), stain=Stain("none"))
    (outcome,) = infer(path, folder / "out", model=model, embeddings=True)
    table = overwrite_predictions(outcome.output.with_name("predictions.csv"), islands)
    heatmap(output=folder / "out")
    canvas = np.pad(pixels, ((512, 256), (1024, 256), (0, 0)), constant_values=255)
    return folder / "out", canvas, table


def test_only_the_geojson_counts_from_the_scanned_area(case):
    features = json.loads((case[0] / "a" / "tiny" / "regions.geojson").read_bytes())["features"]
    found = shapely.union_all([shapely.geometry.shape(own["geometry"]) for own in features])
    assert shapely.transform(found, lambda points: points + ORIGIN).equals(expected_area())


def test_asap_keeps_the_hole_and_the_island_in_it(case):
    groups = {"tumor": [], "Exclusion": []}
    document = minidom.parse(str(export(output=case[0], format="asap")[0].output))
    for annotation in document.getElementsByTagName("Annotation"):
        points = annotation.getElementsByTagName("Coordinate")
        corners = [[float(point.getAttribute(axis)) for axis in "XY"] for point in points]
        groups[annotation.getAttribute("PartOfGroup")].append(shapely.Polygon(corners))
    tumour, excluded = map(shapely.union_all, groups.values())
    assert (tumour - excluded).equals(expected_area())


def test_detections_are_peaks_in_level_0_pixels(case):
    rows = np.loadtxt(export(output=case[0], format="camelyon")[0].output, delimiter=",")
    assert rows[0].tolist() == [0.9, ORIGIN[0] + 640, ORIGIN[1] + 640]
    assert [islands(x, y)[1] for _, x, y in rows] == rows[:, 0].tolist()
    assert 4 < len(rows) < len(case[2]) / 2


def test_png_patches_show_the_place_in_their_name(case):
    workspace, canvas, table = case
    files = list(export(output=workspace, format="png")[0].output.glob("*/a/*.png"))
    assert len(files) == len(table)
    for file in files:
        x, y = (int(part[1:]) for part in file.stem.split("_")[1:])
        np.testing.assert_array_equal(Image.open(file), canvas[y : y + 256, x : x + 256])
        assert file.parts[-3] == ("tumor" if islands(x + 128, y + 128)[1] > 0.5 else "normal")


def test_clam_and_trident_get_coordinates_and_each_patchs_own_features(case):
    from wsi_pipeline.models.checkpoint import Checkpoint

    workspace, canvas, table = case
    clam, trident = (export(output=workspace, format=f)[0].output for f in ("clam", "trident"))
    assert trident.parts[-3:] == ("20x_256px_0px_overlap", "patches", "a_patches.h5")
    copies = clam.parents[1] / "h5_files" / "a.h5", trident.parents[1] / "features_tiny" / "a.h5"
    for path in (clam, trident, *copies):
        with h5py.File(path) as file:
            np.testing.assert_array_equal(file["coords"], table[:, :2])
    patches = [Image.fromarray(canvas[y:, x:][:256, :256]) for x, y in table[:, :2].astype(int)]
    views = torch.tensor(np.stack([p.resize((32, 32), Image.BILINEAR) for p in patches])) / 255
    network = Checkpoint.open(workspace.parent / "m.safetensors").load()
    expected = network.embed([views.permute(0, 3, 1, 2)]).detach()
    features = torch.load(clam.parents[1] / "pt_files" / "a.pt")
    assert expected.std(0).max() > 0.01  # several times the tolerance
    torch.testing.assert_close(features, expected, atol=2e-3, rtol=0)


def test_patch_size_is_what_clam_reads_and_what_trident_gets(manifest, tmp_path):
    tile(manifest.parent / "0.svs", tmp_path, input_mpp=0.265)
    with (
        h5py.File(export(output=tmp_path, format="clam")[0].output) as clam,
        h5py.File(export(output=tmp_path, format="trident")[0].output) as trident,
    ):
        read, resized = dict(clam["coords"].attrs), dict(trident["coords"].attrs)
    assert (read["patch_size"], read["patch_level"], resized["patch_size"]) == (966, 0, 512)
    assert round(512 * resized["level0_magnification"] / resized["target_magnification"]) == 966
    with pytest.raises(UsageError, match="no predictions"):
        export(output=tmp_path, format="asap")


def test_a_labelled_manifest_puts_patches_in_their_true_classes(manifest, tmp_path):
    one = manifest.with_name("one.csv")
    one.write_text("path,label,annotation\n1.svs,tumor,1.png")
    tile(one, tmp_path, sizes=[256], stride=256)
    root, steps = export(one, tmp_path, format="png")[0].output, np.linspace(0, 183, 20)

    def shares(name):
        corners = [
            [int(p[1:]) for p in file.stem.split("_")[1:]] for file in root.glob(f"{name}/1/*")
        ]
        return [
            annotated_drawing(1).in_lesion(x + steps, y + steps[:, None]).mean() for x, y in corners
        ]

    assert min(shares("tumor")) > 0.45
    assert max(shares("normal")) < 0.01


def test_a_pretrained_timm_model_gives_its_own_embeddings(cohort, tmp_path):
    import timm

    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    store = tile(cohort / "a.tif", tmp_path, sizes=[256], stride=256)[0].output
    with pytest.raises(UsageError, match="--embeddings"):
        infer(output=tmp_path, model=f"timm:{name}")
    (outcome,) = infer(output=tmp_path, model=f"timm:{name}", embeddings=True, device="cpu")
    from wsi_pipeline import PatchStore

    network = timm.create_model(name, pretrained=True, num_classes=0).eval()
    patch = Image.fromarray(PatchStore(store)[7][0]).resize((224, 224), Image.BILINEAR)
    expected = network(torch.tensor(np.array(patch)).permute(2, 0, 1)[None] / 127.5 - 1)[0].detach()
    with h5py.File(outcome.output) as file:
        assert file["features"].shape == (20, 192)
        np.testing.assert_allclose(file["features"][7], expected, atol=0.05)


def test_the_example_feeds_a_store_into_a_model(cohort, tmp_path, monkeypatch, capsys):
    (outcome,) = tile(cohort / "a.tif", tmp_path)
    monkeypatch.setattr(sys, "argv", ["own_model.py", str(outcome.output)])
    runpy.run_path(Path(__file__).parents[1] / "examples" / "own_model.py", run_name="__main__")
    rows = np.loadtxt(capsys.readouterr().out.splitlines()[1:], delimiter=",")
    assert rows[:, :2].tolist() == [[x, y] for y in (256, 768) for x in (256, 768, 1280)]
    assert 0 < rows[:, 2].min() < rows[:, 2].max() < 1


def test_a_new_export_leaves_nothing_of_the_old(cohort, tiny_model, tmp_path):
    tile(cohort / "a.tif", tmp_path, stride=256)
    for label, embeddings in enumerate((True, False)):
        infer(output=tmp_path, model=tiny_model, embeddings=embeddings, force=True)
        row = np.eye(2)[label]
        overwrite_predictions(tmp_path / "a/tiny/predictions.csv", lambda x, y, row=row: row)
        classes, _ = (export(output=tmp_path, format=f)[0].output for f in ("png", "trident"))
        assert [folder.name for folder in classes.iterdir()] == [("normal", "tumor")[label]]
        assert any(tmp_path.glob("exports/trident/tiny/*/features_tiny/a.h5")) == embeddings
    assert [
        export(output=tmp_path, format="clam", model=m)[0].patches for m in (None, "store")
    ] == [6, 20]
