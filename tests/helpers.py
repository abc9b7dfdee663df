"""Generated slides, images and models that several test files use."""

import csv
import hashlib
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

from wsi_pipeline.slides.synthetic import SyntheticSlide

WSI = Path(sys.executable).with_name("wsi")
REAL_DATA = Path(os.environ.get("WSI_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def real(name):
    if not (REAL_DATA / name).exists():
        pytest.skip("needs real slides; set WSI_TEST_DATA to a folder that holds them")
    return REAL_DATA / name


def wsi(*arguments, cwd=None, env=None):
    return subprocess.run(
        [WSI, *map(str, arguments)],
        cwd=cwd,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        check=False,
    )


def start_wsi(*arguments, cwd):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([WSI, *map(str, arguments)], cwd=cwd, **pipes)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
    return result


def contents(workspace):
    """A hash of every file, hidden ones too; less the timings and the OME-TIFF's random id."""
    varying = rb'"seconds_\w+": [\d.]+|urn:uuid:[\w-]+'
    return {
        str(file.relative_to(workspace)): hashlib.sha1(
            re.sub(varying, b"", file.read_bytes()) if file.suffix else file.read_bytes()
        ).hexdigest()
        for file in workspace.rglob("*")
        if file.is_file()
    }


def annotated_drawing(number):
    lesion = (0.35 + 0.05 * number, 0.5, 0.2, 0.25) if number % 2 else (9, 9, 0.1, 0.1)
    return SyntheticSlide((2600, 2000), 0.7, number, lesion=lesion)


def overwrite_predictions(file, probabilities_at):
    """Give each window the probabilities that a function of its centre says."""
    table = np.loadtxt(file, delimiter=",", skiprows=1, ndmin=2)
    table[:, 4:] = [probabilities_at(x + w / 2, y + h / 2) for x, y, w, h in table[:, :4]]
    header = file.read_text().splitlines()[0]
    np.savetxt(file, table, "%.10g", ",", header=header, comments="", encoding="utf-8")
    return table


def rows_of(path):
    with Path(path).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_tiff(path, pixels, mpp=0.5, downsamples=(1,), tile=256, **options):
    """A generic pyramid, lossless unless `options` say otherwise."""
    with tifffile.TiffWriter(path) as file:
        for factor in downsamples:
            height, width = pixels.shape[0] // factor, pixels.shape[1] // factor
            whole = pixels[: height * factor, : width * factor]
            level = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
            if mpp:
                per_centimetre = 1e4 / np.broadcast_to(mpp, 2) / factor
                options |= {"resolution": tuple(per_centimetre), "resolutionunit": "CENTIMETER"}
            tiles = {"tile": (tile, tile)} if tile else {}
            file.write(level, subfiletype=int(factor > 1), metadata=None, **tiles, **options)
    return path


def position_code(x, y):
    """The colour at a place given in µm. Half a µm's shift changes it by up to 8 levels."""
    x, y = np.broadcast_arrays(np.float32(x), np.float32(y))
    waves = np.sin(x / 6.1), np.sin(y / 5.9), np.sin((x + 2 * y) / 211)
    return 128 + np.stack(waves, axis=-1) * (100, 100, 60)


def position_coded(size, mpp):
    across, down = np.broadcast_to(mpp, 2)
    x, y = (np.arange(size[0]) + 0.5) * across, (np.arange(size[1])[:, None] + 0.5) * down
    return np.rint(position_code(x, y)).astype(np.uint8)


def texture(size, seed=0, mean=(190, 120, 180), contrast=30, grain=2.0):
    """Blotches in the colours of H&E."""
    noise = np.random.default_rng(seed).standard_normal((size[1], size[0], 3), np.float32)
    noise = cv2.GaussianBlur(noise, (0, 0), grain)
    noise = noise[..., :1] + 0.4 * noise
    return np.clip(mean + noise * (contrast / noise.std()), 0, 255).astype(np.uint8)


def write_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels[..., ::-1])
    return path


def make_card(
    architecture="timm", options=None, name="tiny", classes=("normal", "tumor"), **inputs
):
    from wsi_pipeline.models.card import Card, Inputs

    defaults = {
        "sizes": (512,),
        "mpp": 0.5,
        "input_size": 32,
        "mean": (0.6,) * 3,
        "std": (0.2,) * 3,
    }
    inputs = defaults | inputs
    middle = inputs["sizes"][len(inputs["sizes"]) // 2]
    return Card(
        name=name,
        architecture=architecture,
        options={"backbone": "test_resnet"} if options is None else options,
        task="a test",
        organ="none",
        classes=classes,
        inputs=Inputs(**{"labelled": middle, "stride": middle} | inputs),
        training_data="none",
    )


def random_network(card, seed=0):
    """With no block switched off by a zero initialisation, so that outputs vary with inputs."""
    import torch

    from wsi_pipeline.models import hub
    from wsi_pipeline.models.registry import build_network

    torch.manual_seed(seed)
    network = build_network(card, hub.blank_backbone).eval()
    with torch.no_grad():
        for parameter in network.parameters():
            if not parameter.any():
                parameter.normal_(0, 0.05)
        network.head.weight.mul_(5)
    return network


def write_checkpoint(path, seed=0, **settings):
    from wsi_pipeline.models.checkpoint import save_checkpoint

    card = make_card(**settings)
    save_checkpoint(path, card, random_network(card, seed))
    return path
