"""Each way of storing a slide gives the same picture at the same scale, or a refusal."""

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms

from wsi_pipeline import Box, PatchStore, info, open_slide, tile
from wsi_pipeline.errors import SlideError
from wsi_pipeline.geometry import Frame
from wsi_pipeline.slides import jpeg2000
from wsi_pipeline.slides.base import shrink
from wsi_pipeline.slides.openslide import OpenSlideSlide
from wsi_pipeline.slides.resample import Resampled

from .helpers import position_code, position_coded, real, texture, write_tiff

PIXELS = texture((700, 500))
WHOLE = Box(0, 0, 700, 500)
APERIO = "Aperio Image Library\n700x500|AppMag = 20|MPP = 0.5"


def tiles_of(pixels, side=256):
    padded = np.pad(pixels, [(0, -length % side) for length in pixels.shape[:2]] + [(0, 0)])
    return [
        padded[y : y + side, x : x + side]
        for y in range(0, len(padded), side)
        for x in range(0, padded.shape[1], side)
    ]


def read(path, opener=open_slide):
    with opener(path) as slide:
        return slide.read(WHOLE)


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (PIXELS, {"bigtiff": True, "tile": (128, 64)}),
        (PIXELS, {"rowsperstrip": 7, "compression": "lzw"}),
        (PIXELS * np.uint16(257), {"tile": (64, 64), "byteorder": ">"}),
        (PIXELS * np.uint16(257), {"rowsperstrip": 500}),
        (np.moveaxis(PIXELS, 2, 0), {"tile": (64, 64), "planarconfig": "separate"}),
        (np.moveaxis(PIXELS, 2, 0), {"rowsperstrip": 33, "planarconfig": "separate", "ome": True}),
    ],
)
def test_tiff_layouts(tmp_path, samples, options):
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric="rgb", **options)
    np.testing.assert_array_equal(read(tmp_path / "a.tif"), PIXELS)


@pytest.mark.parametrize("kind", ["unassalpha", "assocalpha"])
def test_a_transparent_half_is_white(tmp_path, kind):
    samples = np.dstack([PIXELS, np.full((500, 700), 255, np.uint8)])
    samples[:, 350:] = 0
    tifffile.imwrite(tmp_path / "a.tif", samples, tile=(64, 64), extrasamples=[kind])
    expected = np.where(samples[..., 3:], PIXELS, 255)
    for opener in (open_slide, OpenSlideSlide):
        np.testing.assert_array_equal(read(tmp_path / "a.tif", opener), expected)


@pytest.mark.parametrize("compression", [33003, 33005])
def test_both_kinds_of_aperio_jpeg_2000(tmp_path, compression):
    stored = (
        np.asarray(Image.fromarray(PIXELS).convert("YCbCr")) if compression == 33003 else PIXELS
    )
    encoded = (imagecodecs.jpeg2k_encode(t, codecformat="j2k", mct=False) for t in tiles_of(stored))
    options = {"shape": PIXELS.shape, "dtype": "u1", "tile": (256, 256), "photometric": "rgb"}
    tifffile.imwrite(
        tmp_path / "a.svs",
        encoded,
        compression=compression,
        description=APERIO,
        metadata=None,
        **options,
    )
    np.testing.assert_array_equal(
        read(tmp_path / "a.svs"), read(tmp_path / "a.svs", OpenSlideSlide)
    )
    assert np.abs(read(tmp_path / "a.svs").astype(int) - PIXELS).max() <= 3


@pytest.mark.parametrize(
    ("options", "quick"),
    [
        ({}, True),
        ({"irreversible": True, "mct": 1, "progression": "RPCL", "quality_layers": [4, 1]}, True),
        ({"quality_layers": [40, 1]}, False),
        ({"progression": "CPRL"}, False),
        ({"num_resolutions": 1}, False),
        ({"tile_size": (128, 128)}, False),
        ({"precinct_size": (64, 64)}, False),
    ],
)
@pytest.mark.parametrize("mpp", [0.5, 1.0])
def test_jpeg_2000_at_half_size_keeps_every_pixel_in_place(tmp_path, options, quick, mpp):
    def encoded(pixels):
        Image.fromarray(pixels).save(tmp_path / "t.j2k", **options)
        return (tmp_path / "t.j2k").read_bytes()

    tiles = [encoded(own) for own in tiles_of(position_coded((512, 512), 0.25))]
    layout = {"shape": (512, 512, 3), "dtype": "u1", "tile": (256, 256), "photometric": "rgb"}
    tifffile.imwrite(tmp_path / "a.tif", iter(tiles), compression=33005, **layout)
    with open_slide(tmp_path / "a.tif", 0.25) as slide:
        frame = slide.frame(mpp)
        found = Resampled(slide, frame).read(frame.bounds).astype(int)
    errors = np.abs(found - position_coded(frame.bounds[2:], mpp))
    assert errors.mean() < 0.6  # half a source pixel's shift would give 0.9
    assert errors.max() <= 4
    assert (jpeg2000.decode_halved(tiles[0]) is not None) == quick


def test_real_jpeg_2000_with_subsampled_chroma_is_read_directly():
    path = real("slides/ihc-fragments-jp2k.svs")
    with open_slide(path) as direct, OpenSlideSlide(path) as general:
        assert direct.reader != general.reader
        row, column = np.unravel_index(
            np.argmax((page := direct._pages[0]).databytecounts), page.chunked[:2]
        )
        box = Box.square(512 * int(column), 512 * int(row), 512)
        expected = general.read(box)
        assert np.abs(direct.read(box).astype(int) - expected).max() <= 1
        half = direct.read(Box(*np.array(box) // 2), direct.levels[0].halved())
    assert np.abs(half.astype(int) - shrink(expected, 2)).mean() < 4  # on the busiest tile


def test_rgb_jpeg_tiles_without_any_hint_of_their_colour_space(tmp_path):
    def unmarked(pixels):
        stream = imagecodecs.jpeg8_encode(
            pixels.copy(), 95, colorspace="ycbcr", outcolorspace="ycbcr", subsampling="444"
        )
        return stream[:2] + stream[stream.index(b"\xff\xdb") :]

    options = {
        "shape": PIXELS.shape,
        "dtype": "u1",
        "tile": (256, 256),
        "compression": "jpeg",
        "subsampling": (1, 1),
    }
    rgb = {"photometric": "rgb", "compressionargs": {"outcolorspace": "rgb"}}
    tifffile.imwrite(
        tmp_path / "a.svs",
        map(unmarked, tiles_of(PIXELS)),
        description=APERIO,
        metadata=None,
        **options,
        **rgb,
    )
    assert np.abs(read(tmp_path / "a.svs").astype(int) - PIXELS).mean() < 1.5


def philips_xml(spacings):
    def attribute(name, kind, content):
        return f'<Attribute Name="{name}" PMSVR="{kind}">{content}</Attribute>'

    def objects(name, kind, contents):
        items = "".join(
            f'<DataObject ObjectType="{kind}">{content}</DataObject>' for content in contents
        )
        return attribute(name, "IDataObjectArray", f"<Array>{items}</Array>")

    levels = [attribute("DICOM_PIXEL_SPACING", "IDoubleArray", f'"{y}" "{x}"') for x, y in spacings]
    image = attribute("PIM_DP_IMAGE_TYPE", "IString", "WSI") + levels[0]
    image += objects("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", "PixelDataRepresentation", levels)
    images = objects("PIM_DP_SCANNED_IMAGES", "DPScannedImage", [image])
    return f'<DataObject ObjectType="DPUfsImport">{images}</DataObject>'


def test_philips_with_padded_levels_a_missing_tile_and_unequal_spacing(tmp_path):
    mpp, factors = np.array([0.12, 0.125]), (1, 2, 4)
    description = philips_xml([mpp * factor / 1000 for factor in factors])
    with tifffile.TiffWriter(tmp_path / "a.tiff") as file:
        for factor in factors:
            level = shrink(position_coded((2816, 2304), mpp), factor)
            shape = (*(-(-length // 256) * 256 for length in level.shape[:2]), 3)
            options = {
                "tile": (256, 256),
                "software": "Philips DP v1.0",
                "subfiletype": int(factor > 1),
            }
            tiles = iter([b"", *(tile.tobytes() for tile in tiles_of(level)[1:])])
            file.write(
                tiles, shape=shape, dtype="u1", description=description, metadata=None, **options
            )
    with open_slide(tmp_path / "a.tiff") as slide:
        assert slide.mpp == pytest.approx((0.12, 0.125))
        pixels = Resampled(slide, slide.frame(0.5)).read(Box(0, 0, 670, 570))
    microns = (np.arange(670) + 0.5) * 0.5
    assert (pixels[:240, :240] == 255).all()
    assert np.abs(pixels - position_code(microns, microns[:570, None]))[260:].max() < 3


@pytest.mark.parametrize(("version", "axes"), [(2, "tczyx"), (3, "cyx")])
def test_ome_zarr(tmp_path, version, axes):
    root = zarr.open_group(tmp_path / "a.ome.zarr", mode="w", zarr_format=version)
    pixels, datasets = PIXELS.copy(), []
    pixels[:128, :128] = 0  # so that no chunk is written
    for name, factor in (("0", 1), ("1", 2)):
        planes = np.moveaxis(shrink(pixels, factor), 2, 0)
        planes = planes[None, :, None] if version == 2 else planes
        root.create_array(name, data=planes, chunks=(*[1] * (len(axes) - 2), 128, 128))
        scale = [*[1] * (len(axes) - 2), 260 * factor, 250 * factor]
        datasets.append(
            {"path": name, "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        )
    ome = {
        "multiscales": [
            {"axes": [{"name": a, "unit": "nanometer"} for a in axes], "datasets": datasets}
        ]
    }
    root.attrs.update(ome if version == 2 else {"ome": ome})
    pixels[:128, :128] = 255
    np.testing.assert_array_equal(read(tmp_path / "a.ome.zarr"), pixels)
    (outcome,) = tile(tmp_path, tmp_path / "out")
    assert (outcome.id, PatchStore(outcome.output).frame.slide_mpp) == ("a", (0.25, 0.26))
    with pytest.raises(SlideError, match="is a patch store"):
        open_slide(outcome.output)


def write_dicom_level(path, series, factor):
    pixels, data = shrink(PIXELS, factor), pydicom.Dataset()
    data.file_meta = pydicom.dataset.FileMetaDataset()
    data.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    data.SOPClassUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage
    data.SOPInstanceUID, data.SeriesInstanceUID = f"{series}.{factor}", series
    data.ImageType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
    data.DimensionOrganizationType = "TILED_FULL"
    data.TotalPixelMatrixRows, data.TotalPixelMatrixColumns = pixels.shape[:2]
    data.set_pixel_data(np.stack(tiles_of(pixels)), "RGB", 8, generate_instance_uid=False)
    measures, shared = pydicom.Dataset(), pydicom.Dataset()
    measures.PixelSpacing = [0.0005 * factor] * 2
    shared.PixelMeasuresSequence = [measures]
    data.SharedFunctionalGroupsSequence = [shared]
    path.parent.mkdir(exist_ok=True)
    data.save_as(path, enforce_file_format=True)


def test_a_dicom_series_is_one_slide_however_it_is_named(tmp_path):
    folder = tmp_path / "case"
    for factor in (1, 2):
        write_dicom_level(folder / f"{3 - factor}.dcm", "1.2.3", factor)
    for given_as in (folder, tmp_path, sorted(folder.iterdir()), folder / "1.dcm"):
        (found,) = info(given_as)
        assert (found.mpp, len(found.levels)) == ((0.5, 0.5), 2)
        np.testing.assert_array_equal(read(found.path), PIXELS)
    assert tile(folder, tmp_path / "out")[0].id == "case"
    write_dicom_level(folder / "other.dcm", "1.2.4", 1)
    assert [found.path.name for found in info(folder)] == ["1.dcm", "other.dcm"]


def test_no_reader_applies_an_icc_profile(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    Image.fromarray(PIXELS).save(tmp_path / "a.png", icc_profile=swapped)
    write_tiff(tmp_path / "a.tif", PIXELS, iccprofile=swapped)
    for name, opener in (("a.png", open_slide), ("a.tif", open_slide), ("a.tif", OpenSlideSlide)):
        np.testing.assert_array_equal(read(tmp_path / name, opener), PIXELS)


def test_label_and_macro_images_reach_no_output(tmp_path):
    green = np.full((125, 175, 3), (0, 255, 0), np.uint8)  # just the size of a level
    with tifffile.TiffWriter(tmp_path / "a.svs") as file:
        file.write(PIXELS, tile=(64, 64), description=f"{APERIO}|Patient = Secret", metadata=None)
        for kind, name in ((0, "thumbnail"), (1, "label"), (9, "macro")):
            file.write(
                green, subfiletype=kind, description=f"Aperio\n{name} 175x125", metadata=None
            )
    store = PatchStore(tile(tmp_path / "a.svs", tmp_path / "out", mpp=2, stain="none")[0].output)
    np.testing.assert_allclose(store.read(Box(0, 0, 175, 125)), shrink(PIXELS, 4), atol=1)
    assert not any(
        b"Secret" in f.read_bytes() for f in (tmp_path / "out").rglob("*") if f.is_file()
    )


@pytest.mark.parametrize("unit", [("MILLIMETER", 4000), ("CENTIMETER", 40_000), ("INCH", 101_600)])
def test_every_unit_gives_the_same_resolution(tmp_path, unit):
    write_tiff(tmp_path / "a.tif", PIXELS, None, resolution=(unit[1],) * 2, resolutionunit=unit[0])
    assert info(tmp_path / "a.tif")[0].mpp == (0.25, 0.25)


@pytest.mark.parametrize("shape", [(500, 700), (4, 500, 700), (2, 500, 700, 3)])
def test_channels_and_stacks_are_refused(tmp_path, shape):
    photometric = "rgb" if shape[-1] == 3 else "minisblack"
    tifffile.imwrite(
        tmp_path / "a.ome.tif", np.zeros(shape, "u1"), tile=(64, 64), photometric=photometric
    )
    with pytest.raises(SlideError, match="not a brightfield colour image"):
        open_slide(tmp_path / "a.ome.tif")


@pytest.mark.parametrize(
    ("tag", "value", "cause"),
    [
        ("ImageWidth", 2**31, "limit is 2,000,000"),
        ("ImageLength", 900_000, "fewer tiles"),
        ("TileWidth", 2**30, "small tiles"),
    ],
)
def test_absurd_headers_are_refused_at_once(tmp_path, tag, value, cause):
    with tifffile.TiffFile(write_tiff(tmp_path / "a.tif", PIXELS), mode="r+") as file:
        file.pages.first.tags[tag].overwrite(value, dtype=4)
    with pytest.raises(SlideError, match=cause):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize("opener", [open_slide, OpenSlideSlide])
@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_a_tile_cut_short_is_never_filled_in(tmp_path, opener, compression):
    with tifffile.TiffFile(
        write_tiff(tmp_path / "a.tif", PIXELS, compression=compression), mode="r+"
    ) as file:
        counts = file.pages.first.tags["TileByteCounts"]
        counts.overwrite((counts.value[0] // 2, *counts.value[1:]))
    with pytest.raises(SlideError, match="corrupt"):
        read(tmp_path / "a.tif", opener)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.tuples(*[st.floats(0.1, 1)] * 2), st.tuples(*[st.integers(0, 400_000)] * 2))
def test_coordinates_survive_the_round_trip(slide_mpp, point):
    frame = Frame((1, 1), slide_mpp, 0.5)
    microns = frame.to_level0(np.array([point]))[0] * slide_mpp
    assert np.all(np.abs(microns - np.multiply(point, 0.5)) <= np.divide(slide_mpp, 2) + 1e-9)
    if max(slide_mpp) < 0.499:  # level 0 is then the finer frame, and loses nothing
        assert tuple(np.rint(microns / 0.5)) == point


def test_of_an_ome_files_images_the_label_is_skipped_and_no_scene_dropped(tmp_path):
    def write(*images):
        with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
            for name, pixels, mpp in images:
                file.write(
                    pixels, metadata={"Name": name, "PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
                )
        return info(tmp_path / "a.ome.tif")[0]

    assert write(("label image", texture((800, 800)), 20), ("scan", PIXELS, 0.25)).mpp == (
        0.25,
        0.25,
    )
    np.testing.assert_array_equal(read(tmp_path / "a.ome.tif"), PIXELS)
    assert "2 scenes" in write(("A", PIXELS, 0.25), ("B", PIXELS[:400], 0.25)).problem
    assert "--input-mpp" in write(("scan", PIXELS, 1.0)).problem
