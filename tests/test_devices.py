import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from wsi_pipeline import infer, train
from wsi_pipeline.inference.folding import folded
from wsi_pipeline.models.checkpoint import BUNDLED, Checkpoint
from wsi_pipeline.models.preprocess import preprocess

from .helpers import write_checkpoint


@pytest.fixture(params=[*BUNDLED, "cpmjanet", "timm"])
def model(request, tiny_model, tmp_path):
    if request.param != "cpmjanet":
        return request.param if request.param in BUNDLED else tiny_model
    shape = {"sizes": (256,), "stride": 192, "input_size": 128, "dense": True}
    return write_checkpoint(tmp_path / "m.safetensors", architecture="cpmjanet", **shape)


@pytest.mark.parametrize("name", ["madensenet", "amfnet"])
def test_folding_changes_no_result(name):
    checkpoint = Checkpoint.find(name)
    network, inputs = checkpoint.load(), checkpoint.card.inputs
    torch.manual_seed(0)
    views = [torch.rand(2, 3, inputs.input_size, inputs.input_size) for _ in inputs.sizes]
    with torch.inference_mode():
        expected, found = network.score(views), folded(network, torch.float32).score(views)
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-3)


def test_nothing_strays_from_the_networks_device(model):
    checkpoint = Checkpoint.find(model)
    inputs = checkpoint.card.inputs
    network = folded(checkpoint.load(), torch.float32).to("meta")
    with FakeTensorMode(allow_non_fake_inputs=True):
        windows = torch.empty(2, inputs.reach, inputs.reach, 3, dtype=torch.uint8, device="meta")
        outputs = network.score(preprocess(windows, inputs))
    assert [(own.device.type, len(own), own.dtype) for own in outputs] == [
        ("meta", 2, torch.float32)
    ] * 2


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu(model, slide_path, tmp_path):
    outcomes = [infer(slide_path, tmp_path / d, model=model, device=d)[0] for d in ("cpu", "cuda")]
    on_cpu, on_gpu = (np.loadtxt(own.output, delimiter=",", skiprows=1) for own in outcomes)
    assert outcomes[1].summary.device.startswith("cuda")
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.02)


@pytest.mark.cuda
def test_every_network_trains_on_cuda(model, manifest, tmp_path):
    start = f"bundled:{model}" if model in BUNDLED else model
    settings = {"epochs": 1, "batch_size": 8, "patches_per_slide": 8, "workers": 3}
    (run,) = train(manifest, tmp_path / "run", model=start, device="cuda", **settings)
    before, after = (Checkpoint.find(own).load().head.weight for own in (model, run.folder))
    assert after.isfinite().all()
    assert not torch.equal(before, after)
