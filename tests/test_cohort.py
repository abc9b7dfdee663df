import shutil
from functools import partial
from pathlib import Path

import pytest

from wsi_pipeline import PatchStore, export, heatmap, infer, tile
from wsi_pipeline.cohort.inputs import Entry, find_slides, slide_id
from wsi_pipeline.errors import DataError, UsageError

from .helpers import rows_of, texture, write_tiff


@pytest.mark.parametrize(
    ("name", "expected"),
    [("s.1.svs", "s.1"), ("a.ome.tif", "a"), ("切片 é.NDPI", "切片 é"), ("b.v2", "b.v2")],
)
def test_ids_lose_only_the_slide_suffix(name, expected):
    assert slide_id(Path(name)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "path,id,input_mpp\nx/a.svs,one,0.25\nb.svs,,\n",
        "\ufeffPath;ID;Input MPP\r\nx\\a.svs;one;0,25\r\n;;\r\nb.svs;;\r\n",
        "Our cohort, 2026\n\nid\tpath\tinput-mpp\n one \tx/a.svs\t0.25\n\nNA\tb.svs\n",
        'sep=,\n"path", "id", "input_mpp",\n"x/a.svs", "one", "0,25",\nb.svs\n',
    ],
)
def test_manifests_as_people_save_them(tmp_path, text):
    (tmp_path / "m.csv").write_text(text, encoding="utf-8", newline="")
    assert find_slides(tmp_path / "m.csv") == [
        Entry("one", tmp_path / "x" / "a.svs", 0.25),
        Entry("b", tmp_path / "b.svs"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"file\na.svs\n", "column named 'path'"),
        (b"path,input_mpp\na.svs,0,25\n", "line 2: has more cells"),
        (b"path,input_mpp\na.svs,40x\n", "line 2: input_mpp is '40x'"),
        (b"path,path\na.svs,b.svs\n", "two columns"),
        (b"path\n\xe9.svs\n", "UTF-8"),
    ],
)
def test_ambiguous_manifests_name_the_cause(tmp_path, content, message):
    (tmp_path / "m.csv").write_bytes(content)
    with pytest.raises(DataError, match=message):
        find_slides(tmp_path / "m.csv")


def test_an_id_cannot_leave_the_workspace(tmp_path):
    (tmp_path / "m.csv").write_text("path,id\na.svs,../../elsewhere\n")
    with pytest.raises(UsageError, match="cannot name a folder"):
        find_slides(tmp_path / "m.csv")


def test_two_slides_with_one_id_are_both_named(tmp_path):
    first = write_tiff(tmp_path / "a.tif", texture((300, 300)))
    second = write_tiff(tmp_path / "a.tiff", texture((300, 300), seed=1))
    with pytest.raises(UsageError, match=r"a\.tif and .*a\.tiff"):
        tile(tmp_path, tmp_path / "out")
    tile(first, tmp_path / "out")
    with pytest.raises(UsageError, match=r"a\.tiff and .*a\.tif"):
        tile(second, tmp_path / "out")


def test_the_workspace_remembers_a_stated_resolution_after_a_move(tmp_path):
    path = write_tiff(tmp_path / "a.tif", texture((600, 600)), mpp=None)
    tile(path, tmp_path / "out", input_mpp=0.25)
    (outcome,) = tile(shutil.move(path, tmp_path / "a.tiff"), tmp_path / "out", stride=128)
    assert PatchStore(outcome.output).frame.slide_mpp == (0.25, 0.25)


def test_a_workspace_inside_the_folder_of_slides_is_no_input(tmp_path):
    write_tiff(tmp_path / "=a.tif", texture((300, 300)))
    for _ in range(2):
        assert [outcome.id for outcome in tile(tmp_path, tmp_path / "out")] == ["=a"]
    assert [row["id"] for row in rows_of(tmp_path / "out" / "slides.csv")] == ["'=a"]


def test_one_resolution_for_many_slides_serves_only_those_without(tmp_path):
    for name, mpp in (("a", 0.5), ("b", None)):
        write_tiff(tmp_path / f"{name}.tif", texture((300, 300)), mpp)
    stores = [PatchStore(o.output) for o in tile(tmp_path, tmp_path / "out", input_mpp=0.25)]
    assert [store.frame.slide_mpp[0] for store in stores] == [0.5, 0.25]


def test_results_of_a_slide_that_changed_are_not_presented(tmp_path, tiny_model):
    path = write_tiff(tmp_path / "a.tif", texture((900, 900)))
    tile(path, tmp_path / "out")
    infer(path, tmp_path / "out", model=tiny_model)
    with pytest.raises(UsageError, match="no such file"):
        infer(tmp_path / "typo" / "a.tif", tmp_path / "out", model=tiny_model)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    for present in (partial(heatmap, model=tiny_model), export):
        assert "has changed" in present(output=tmp_path / "out")[0].error
