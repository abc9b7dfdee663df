import pytest

from wsi_pipeline.slides.synthetic import SyntheticSlide

from .helpers import write_checkpoint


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
