import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn import functional

from wsi_pipeline.errors import UsageError
from wsi_pipeline.models.cpmjanet.decoder import MaskedAttention
from wsi_pipeline.models.cpmjanet.loss import boundary_weights, structure_loss
from wsi_pipeline.models.cpmjanet.nodes import assignment
from wsi_pipeline.models.saliency import outputs_of

from ..helpers import make_card, random_network

ABLATIONS = ("cascade_fusion", "multi_task_attention", "joint_attention")


def build(input_size=64, **options):
    options = {"backbone": "test_resnet"} | options
    return random_network(make_card("cpmjanet", options, input_size=input_size, dense=True))


def test_the_papers_size_has_the_papers_shapes():
    network = random_network(make_card("cpmjanet", {}, input_size=352, dense=True))
    with torch.no_grad(), outputs_of(network.backbone, network.cascade, network.decoder) as seen:
        logits = network([torch.rand(1, 3, 352, 352)])
    stages, (decoded, masks), detail = seen
    assert [s.shape[1:3] for s in stages] == [(64, 88), (128, 44), (320, 22), (512, 11)]
    assert [mask.shape[1:3] for mask in masks] == [(1, 22), (1, 11), (1, 22)]
    assert [own.shape[1:3] for own in (detail, decoded, logits)] == [(32, 88), (32, 44), (1, 352)]


@pytest.mark.parametrize("size", [(32, 32), (96, 160)])
def test_the_output_has_the_inputs_size(size):
    assert build()([torch.rand(2, 3, *size)]).shape == (2, 1, *size)


@pytest.mark.parametrize("size", [(44, 44), (13, 31), (4, 4)])
def test_assignments_sum_to_one_and_follow_adaptive_pooling(size):
    keys, gate = torch.randn(2, 16, *size), torch.rand(2, 1, *size)
    anchors = functional.adaptive_avg_pool2d(keys * gate, 6)[..., 1:-1, 1:-1].flatten(2)
    found = assignment(keys, gate)
    torch.testing.assert_close(found, (anchors.mT @ keys.flatten(2)).softmax(1))
    torch.testing.assert_close(found.sum(1), torch.ones(2, size[0] * size[1]))


def test_a_full_mask_changes_nothing_and_an_empty_one_attends_evenly():
    unit, features = MaskedAttention(), torch.randn(2, 32, 5, 7)
    torch.testing.assert_close(unit(features, torch.ones(2, 1, 5, 7)), unit(features))
    with outputs_of(unit.softmax) as seen:
        assert unit(features, torch.zeros(2, 1, 5, 7)).isfinite().all()
    torch.testing.assert_close(seen[0], torch.full((2, 2, 16, 16), 1 / 16))


def test_the_loss_weighs_each_pixel_by_its_nearness_to_a_boundary():
    masks = torch.zeros(1, 1, 120, 120)
    masks[..., 30:90, 60:] = 1
    weights, mask = boundary_weights(masks), masks[0, 0].numpy()
    around = ndimage.uniform_filter(mask, 31, mode="constant")
    np.testing.assert_allclose(weights[0, 0], 1 + 5 * np.abs(around - mask), atol=1e-5)
    assert 1 <= weights.min() < weights.max() <= 6
    assert weights[0, 0, 60, 44] == weights[0, 0, 60, 75] == 1

    right = 40 * masks - 20
    near, far = right.clone(), right.clone()
    near[..., 60, 59] = far[..., 60, 10] = 20
    assert structure_loss(right, masks, weights) < 1e-4
    assert structure_loss(near, masks, weights) > 3 * structure_loss(far, masks, weights)


def test_without_its_inner_convolution_joint_attention_is_a_plain_head():
    network, view = build(), torch.rand(1, 3, 64, 64)
    for zeroed in (False, True):
        network.joint.project.weight.data *= not zeroed
        with outputs_of(network.decoder, network.head) as seen:
            network([view])
        assert torch.allclose(seen[1], network.head(seen[0][0])) == zeroed


@pytest.mark.parametrize("off", [None, *ABLATIONS])
def test_every_parameter_learns_under_every_ablation(off):
    network = build(**{name: name != off for name in ABLATIONS}).train()
    network.loss([torch.rand(2, 3, 64, 64)], (torch.rand(2, 64, 64) > 0.5).float()).backward()
    assert [name for name, own in network.named_parameters() if own.grad is None] == []
    assert (len(network.state_dict()) < len(build().state_dict())) == bool(off)


def test_any_four_stage_backbone_serves_and_others_are_refused():
    swin = build(224, backbone="swin_tiny_patch4_window7_224")  # channels come last there
    assert swin([torch.rand(1, 3, 224, 224)]).shape == (1, 1, 224, 224)
    with pytest.raises(UsageError, match="four stages"):
        build(backbone="test_vit")
