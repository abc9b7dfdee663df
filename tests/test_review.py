"""The report and the viewer, in headless Chromium."""

import http.client
import io
import os
import shutil
import signal
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from wsi_pipeline import heatmap, infer
from wsi_pipeline.slides.synthetic import SyntheticSlide

from .helpers import overwrite_predictions, start_wsi, texture, write_checkpoint, write_tiff

NAME = "<img src=x onerror=alert(1)> #1 & 50%"
CLASSES = "normal", "</script><b>stroma", "tumor"
SIZE, MPP = (5003, 3701), 0.4
LESION = 2560, 1280, 3200, 1920  # one window


@pytest.fixture(scope="module")
def workspace(tiny_model, tmp_path_factory):
    """A slide with a dark lesion that the predictions match, an empty one and a bad one."""
    folder = tmp_path_factory.mktemp("review")
    pixels, (left, top, right, bottom) = texture(SIZE, contrast=8), LESION
    pixels[top:bottom, left:right] = texture((640, 640), mean=(110, 40, 130), contrast=8)
    slides = [
        write_tiff(folder / f"{NAME}.tif", pixels, MPP, (1, 4), compression="jpeg"),
        write_tiff(folder / "empty.tif", np.full((600, 600, 3), 243, np.uint8)),
        write_tiff(folder / "no-scale.tif", pixels[:600, :600], None),
        SyntheticSlide((1500, 1200)).write(folder / "moved.svs"),
    ]
    three = write_checkpoint(folder / "m.safetensors", name="three", classes=CLASSES)
    two, three, *_ = infer(slides, folder / "out", model=[tiny_model, three])

    def tumour(x, y):
        return 0.95 if left < x < right and top < y < bottom else 0.1

    overwrite_predictions(two.output, lambda x, y: (1 - tumour(x, y), tumour(x, y)))
    overwrite_predictions(three.output, lambda x, y: (0, 1 - tumour(x, y), tumour(x, y)))
    heatmap(output=folder / "out")
    slides[-1].unlink()
    return folder / "out"


@pytest.fixture(scope="module")
def address(workspace):
    server = start_wsi("view", "-o", workspace, cwd=workspace)
    yield server.stdout.readline().strip()
    server.send_signal(signal.SIGINT)
    server.communicate()
    assert server.returncode == 0


@pytest.fixture(scope="module")
def browser():
    names = os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("needs Chromium on PATH, or named in CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a dialog or a request that leaves the machine."""
    page, problems = browser.new_page(viewport={"width": 1300, "height": 850}), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: problems.append(dialog.dismiss()))
    local = ("file:", "http://127.0.0.1:", "data:")
    page.on("request", lambda own: own.url.startswith(local) or problems.append(own.url))
    yield page
    page.close()
    assert problems == []


def extent(page, selector, colour):
    """Left, top, right and bottom of what has a colour, once all pictures have loaded."""
    loading = ".leaflet-tile:not(.leaflet-tile-loaded), .leaflet-zoom-anim"
    page.wait_for_selector(loading, state="detached", strict=False)
    page.wait_for_function(
        "() => [...document.querySelectorAll('.stack img')].every(i => i.complete)"
    )
    picture = np.asarray(Image.open(io.BytesIO(page.locator(selector).screenshot())), int)
    marked = (np.abs(picture[..., :3] - colour) < 45).all(2)
    rows, columns = (np.flatnonzero(marked.sum(axis) > 20) for axis in (1, 0))
    return np.array([columns[0], rows[0], columns[-1], rows[-1]]) if len(rows) else None


def assert_overlay_on_lesion(page, selector, slider, colour=(221, 227, 24)):
    page.fill(slider, "0")
    lesion = extent(page, selector, (110, 40, 130))
    assert extent(page, selector, colour) is None
    page.fill(slider, "1")
    np.testing.assert_allclose(extent(page, selector, colour), lesion, atol=2)
    return lesion[2] - lesion[0] + 1


def test_the_report_shows_the_cohort_and_the_overlay_lies_on_the_lesion(page, workspace):
    page.goto((workspace / "report.html").as_uri())
    rows = page.locator("tbody tr")
    expect(rows.first).to_contain_text("does not state its resolution")
    expect(rows.nth(2)).to_contain_text("No tissue was found")
    rows.filter(has_text=NAME).filter(has_text="tiny").click()
    expect(page.locator("#detail h2")).to_have_text(NAME)
    expect(page.locator("#detail")).to_contain_text("0.36 mm across")
    assert_overlay_on_lesion(page, ".stack", ".opacity")
    page.wait_for_function(
        "() => [...document.querySelectorAll('#detail img')].every(i => i.naturalWidth)"
    )
    assert page.locator("#detail img").count() == 2 + 6 + 2
    rows.filter(has_text=NAME).filter(has_text="three").click()
    expect(page.locator(".controls")).to_contain_text(CLASSES[1])

    for descending in (True, False):
        page.get_by_role("button", name="Tissue").click()
        areas = [float(text) for text in page.locator("tbody td:nth-child(7)").all_inner_texts()]
        assert areas == sorted(areas, reverse=descending) != areas[::-1]
    page.fill("#filter", "MOVED")
    expect(page.locator("tbody tr:visible")).to_have_count(2)


def test_the_viewers_overlay_lies_on_the_lesion_at_low_and_full_zoom(page, address):
    page.goto(f"{address}#{quote(NAME)}")
    page.select_option("#model", "tiny")
    assert assert_overlay_on_lesion(page, "#map", "#opacity") == pytest.approx(80, abs=2)
    page.keyboard.press("n")
    expect(page.locator("#hotspot")).to_contain_text("P(tumor) 0.950")
    page.evaluate("() => { marker.remove(); }")
    assert assert_overlay_on_lesion(page, "#map", "#opacity") == pytest.approx(640, abs=2)
    bar = page.locator(".scale-bar")
    assert (bar.inner_text(), bar.bounding_box()["width"]) == ("50 µm", 50 / MPP)

    page.hover("#map")
    expect(page.locator("#pointer")).to_contain_text("P(tumor) 0.950")
    page.hover("#map", position={"x": 100, "y": 300})
    expect(page.locator("#pointer")).to_contain_text("P(tumor) 0.100")
    page.fill("#threshold", "0.96")
    assert extent(page, "#map", (221, 227, 24)) is None

    page.fill("#threshold", "0.5")
    page.select_option("#model", "three")
    page.select_option("#class", label="all classes")
    expect(page.locator("#legend")).to_contain_text(CLASSES[1])
    assert_overlay_on_lesion(page, "#map", "#opacity", colour=(0, 158, 115))
    page.select_option("#slide", "moved")
    expect(page.locator("#notice")).to_contain_text("Only the overview")


def test_the_server_hands_out_nothing_else(address, workspace):
    parts = urlsplit(address)

    def status(path, host=parts.netloc):
        connection = http.client.HTTPConnection(parts.netloc)
        connection.request("GET", path, headers={"Host": host})
        return connection.getresponse().status

    shutil.copytree(workspace / "moved", workspace.parent / "outside")
    assert status(f"{parts.path}slide?id=moved") == 200
    assert status(f"{parts.path}slide?id=moved", host="example.org") == 403
    assert status("/slides") == status("/wrong/slides") == 404
    for path in (
        "slide?id=../outside",
        "../slides.csv",
        "report.html",
        "hotspots?id=moved&model=..",
    ):
        assert status(parts.path + path) == 404
