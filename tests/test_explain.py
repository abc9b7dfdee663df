import pytest
import torch
from PIL import Image

from wsi_pipeline import explain
from wsi_pipeline.models.checkpoint import Checkpoint
from wsi_pipeline.models.saliency import attention_rollout, grad_cam

from .helpers import texture, write_image


def test_grad_cam_marks_the_channel_that_raises_the_score():
    features = torch.zeros(1, 2, 3, 3)
    features[0, 0, 0, 2] = features[0, 1, 2, 0] = 1
    features.requires_grad = True
    score = features.mean((0, 2, 3)) @ torch.tensor([9.0, -9.0])
    assert grad_cam(score, features).tolist() == [[0, 0, 1], [0, 0, 0], [0, 0, 0]]


def test_rollout_follows_attention_through_the_layers():
    first, second = torch.zeros(2, 1, 5, 5)
    first[0, 1, 4] = second[0, 0, 1] = 1  # the class token reads patch 1, which had read patch 4
    assert attention_rollout([first, second]).tolist() == [[0.25, 0], [0, 0.25]]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (
            "madensenet",
            ["Grad-CAM", "small branch", "middle branch", "large branch", "attention", "attention"],
        ),
        ("fgdnn", ["Grad-CAM", "coarse", "medium", "fine", "fuzzy map"]),
        ("amfnet", ["Grad-CAM", "attention rollout"]),
    ],
)
def test_each_network_explains_itself(tmp_path, model, expected):
    checkpoint = Checkpoint.find(model)
    inputs = checkpoint.card.inputs
    torch.manual_seed(0)
    views = [torch.rand(1, 3, inputs.input_size, inputs.input_size) for _ in inputs.sizes]
    maps = checkpoint.load().explain(views, 0)
    assert all(word in found.title for word, found in zip(expected, maps, strict=True))
    assert all(found.values.ndim == 2 and found.values.isfinite().all() for found in maps)
    assert maps[-1].values.std() > 0
    image = write_image(tmp_path / "a.png", texture((inputs.reach, inputs.reach)))
    (picture,) = explain(image, tmp_path, model=model, input_mpp=0.5)
    assert Image.open(picture).width >= 220 * (len(views) + len(maps))
