import json
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.draw import polygon

from wsi_pipeline.annotations import read_annotation
from wsi_pipeline.datasets.slides import LabelRule, sample_windows
from wsi_pipeline.errors import DataError
from wsi_pipeline.geometry import Frame

from .helpers import real, write_tiff

CLASSES = ("normal", "tumor")
FRAME = Frame((2000, 1000), (0.5, 0.5), 0.5)


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def asap(*shapes):
    def coordinates(points):  # out of order, as `Order` allows
        return "".join(
            f'<Coordinate Order="{n}" X="{points[n][0]}" Y="{points[n][1]}"/>' for n in (0, 2, 1, 3)
        )

    body = "".join(
        f'<Annotation Type="Polygon" PartOfGroup="{group}">'
        f"<Coordinates>{coordinates(points)}</Coordinates></Annotation>"
        for group, points in shapes
    )
    return f"<ASAP_Annotations><Annotations>{body}</Annotations></ASAP_Annotations>"


def imagescope(*shapes):
    body = "".join(
        f'<Region Type="0" NegativeROA="{negative}"><Vertices>'
        + "".join(f'<Vertex X="{x},0" Y="{y}"/>' for x, y in points)
        + "</Vertices></Region>"
        for negative, points in shapes
    )
    return f'<Annotations><Annotation Name=""><Regions>{body}</Regions></Annotation></Annotations>'


def geojson(name, *rings):
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]] for ring in rings]}
    feature = {
        "type": "Feature",
        "geometry": geometry,
        "properties": {"classification": {"name": name}},
    }
    return json.dumps({"type": "FeatureCollection", "features": [feature]})


def read(path, text=None, frame=FRAME, **groups):
    if text:
        path.write_text(text)
    return read_annotation(path, frame, "tumor", CLASSES, groups)


OUTER, HOLE = square(1000, 200, 400), square(1100, 300, 100)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.xml", asap(("_2", HOLE), ("_0", OUTER))),
        ("a.XML", asap(("Tumor", OUTER), ("Exclusion", HOLE))),
        ("a.xml", asap(("metastases", OUTER), ("normal", HOLE))),
        ("a.xml", imagescope((0, OUTER), (1, HOLE))),
        ("a.geojson", geojson("Tumor", OUTER, HOLE)),
        ("one.png", None),
        ("white.png", None),
    ],
)
def test_every_format_gives_the_same_ring(tmp_path, name, text):
    if not text:
        mask = np.zeros((100, 200), np.uint8)
        mask[20:60, 100:140], mask[30:40, 110:120] = 1 if name == "one.png" else 255, 0
        cv2.imwrite(str(tmp_path / name), mask)
    annotation = read(tmp_path / name, text)
    assert annotation.areas["tumor"].bounds == (1000, 200, 1400, 600)
    boxes = np.array(
        [
            [1000, 200, 1400, 600],
            [1100, 300, 1200, 400],
            [950, 200, 1050, 300],
            [1300, 500, 1310, 510],
        ]
    )
    np.testing.assert_allclose(annotation.shares("tumor", boxes), [15 / 16, 0, 0.5, 1])


def test_qupath_counts_from_the_scanned_area(tmp_path):
    frame = Frame((2000, 1000), (0.5, 0.5), 0.5, origin=(300, 50))
    assert read(tmp_path / "a.json", geojson("Tumor", OUTER), frame).areas["tumor"].bounds[:2] == (
        1300,
        250,
    )


def test_unknown_groups_are_listed_until_they_are_mapped(tmp_path):
    text = asap(("ca", OUTER), ("fold", HOLE), ("None", square(0, 0, 50)))
    with pytest.raises(DataError, match=r"'None', 'ca', 'fold'.*--group"):
        read(tmp_path / "a.xml", text)
    mapped = read(tmp_path / "a.xml", CA="Tumor", fold="exclude", none="ignore")
    assert mapped.areas["tumor"].area == 400**2 - 100**2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (asap(("_0", square(5000, 0, 100))), "outside its slide"),
        (asap(("_0", OUTER))[:-30], "cannot be read"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><Annotations>&e;</Annotations>', "EntitiesForbidden"),
    ],
)
def test_bad_annotations_are_refused(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path / "a.xml", text)


def test_windows_are_labelled_by_fraction_or_by_centre(tmp_path):
    annotation = read(tmp_path / "a.xml", asap(("_0", OUTER)))
    boxes = np.array(
        [[0, 0, 100, 100], [940, 140, 1070, 270], [1000, 200, 1100, 300], [920, 200, 1020, 300]]
    )
    assert LabelRule("fraction").labels(annotation, boxes, CLASSES).tolist() == [0, -1, 1, -1]
    assert LabelRule("centre").labels(annotation, boxes, CLASSES).tolist() == [0, 1, 1, -1]


def sampled(annotation, frame, tissue, limit):
    return sample_windows(
        tissue, frame, 512, annotation, CLASSES, LabelRule(), limit, np.random.default_rng(0)
    )


def test_a_small_lesion_is_sampled_beside_a_large_one(tmp_path):
    annotation = read(
        tmp_path / "a.xml", asap(("_0", square(1000, 0, 1000)), ("_0", square(600, 100, 40)))
    )
    centres, labels = sampled(annotation, FRAME, np.array([[256, 256], [768, 256], [256, 768]]), 3)
    assert sorted(centres[labels == 0].tolist()) == [[256, 256], [256, 768]]
    assert len(centres[labels == 1]) == 3
    assert [620, 120] in centres[labels == 1].tolist()


def test_the_small_lesions_of_a_real_annotation_are_sampled():
    frame = Frame((100_000, 220_000), (0.243, 0.243), 0.5)
    annotation = read(real("annotations/patient_004_node_4.asap.xml"), frame=frame)
    centres, labels = sampled(annotation, frame, np.empty((0, 2), int), 100)
    around = np.hstack([frame.to_level0(centres) - 2, frame.to_level0(centres) + 2])
    assert labels.tolist() == [1] * len(labels) != []
    assert annotation.shares("tumor", around).min() > 0


def test_real_exclusions_are_subtracted_and_real_unknown_groups_refused():
    frame, path = (
        Frame((220_000, 220_000), (0.243, 0.243), 0.5),
        real("annotations/tumor_036.asap.xml"),
    )
    drawn = np.zeros((3500, 3500), np.uint8)  # by scikit-image, at 64 level-0 px a pixel
    outlines = list(ElementTree.parse(path).iter("Annotation"))
    for group, value in (("metastasis", 1), ("negative", 0)):
        for outline in (o for o in outlines if o.get("PartOfGroup") == group):
            points = [
                [float(c.get(axis)) / 64 for axis in "XY"] for c in outline.iter("Coordinate")
            ]
            drawn[polygon(*np.transpose(points))] = value
    tumour = read(path, frame=frame).areas["tumor"]
    assert tumour.area == pytest.approx(drawn.sum() * 64**2, rel=0.01)
    assert tumour.area < read(path, frame=frame, negative="ignore").areas["tumor"].area
    with pytest.raises(DataError, match="'benign', 'malignant'"):
        read(real("annotations/cmu-1-detection.asap.xml"), frame=frame)


@pytest.mark.parametrize(
    ("background", "mark"),
    [
        ((255, 255, 255, 255), (200, 0, 0, 255)),
        ((0, 0, 0, 0), (0, 0, 0, 255)),
        ((0, 0, 0, 255), (0, 255, 0, 255)),
    ],
)
def test_a_masks_background_may_be_white_transparent_or_black(tmp_path, background, mark):
    image = Image.new("RGBA", (200, 100), background)
    image.paste(mark, (100, 20, 140, 60))
    image.quantize().save(tmp_path / "a.png")
    assert read(tmp_path / "a.png").areas["tumor"].bounds == (1000, 200, 1400, 600)
    image.paste((0, 0, 255, 255), (0, 0, 20, 20))
    image.paste((255, 0, 0, 255), (20, 0, 40, 20))
    image.save(tmp_path / "a.png")
    with pytest.raises(DataError, match="several colours"):
        read(tmp_path / "a.png")


def test_a_pyramidal_mask(tmp_path):
    mask = np.zeros((1000, 2000), np.uint8)
    mask[200:600, 1000:1400] = 1
    path = write_tiff(tmp_path / "a.tif", mask, downsamples=(1, 2))
    assert read(path).areas["tumor"].bounds == (1000, 200, 1400, 600)
