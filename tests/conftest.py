import signal

import numpy as np
import pytest

from wsi_pipeline import run
from wsi_pipeline.slides.synthetic import SyntheticSlide

from .helpers import annotated_drawing, contents, texture, write_checkpoint, write_image, write_tiff


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and would hand that on to the commands under test.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def private_export_cache(tmp_path_factory):
    """ONNX exports go to a scratch folder. The hub's cache stays where it is."""
    from huggingface_hub.constants import HF_HOME

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def drawing():
    return SyntheticSlide(size=(4301, 3217))


@pytest.fixture(scope="session")
def slide_path(drawing, tmp_path_factory):
    return drawing.write(tmp_path_factory.mktemp("slides") / "node.svs", tile=240)


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_checkpoint(tmp_path_factory.mktemp("models") / "tiny.safetensors")


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Of six annotated slides, two for each split. The odd ones have a lesion."""
    folder, lines = tmp_path_factory.mktemp("cohort"), ["path,label,split,annotation"]
    for number in range(6):
        positive, drawing = number % 2, annotated_drawing(number)
        drawing.write(folder / f"{number}.svs")
        x, y = np.meshgrid(np.arange(4, 2600, 8), np.arange(4, 2000, 8))
        write_image(folder / f"{number}.png", np.uint8(255) * drawing.in_lesion(x, y)[..., None])
        split = ("train", "valid", "test")[number // 2]
        lines.append(
            f"{number}.svs,{('normal', 'tumor')[positive]},{split},{f'{number}.png' * positive}"
        )
    (folder / "slides.csv").write_text("\n".join(lines))
    return folder / "slides.csv"


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A folder of six small slides."""
    folder = tmp_path_factory.mktemp("six")
    for number, name in enumerate("abcdef"):
        pixels = texture((1100 + 200 * number, 900), number, contrast=50, grain=12)
        write_tiff(folder / f"{name}.tif", pixels, compression="jpeg")
    return folder


@pytest.fixture(scope="session")
def undisturbed(cohort, tiny_model, tmp_path_factory):
    """What one process makes of that cohort."""
    workspace = tmp_path_factory.mktemp("reference") / "wsi-out"
    run(cohort, workspace, model=tiny_model, device="cpu")
    return contents(workspace)
