import numpy as np
import pytest
import torch

from wsi_pipeline.models import hub
from wsi_pipeline.models.madensenet.attention import GroupedAttention, Interaction, ScaleSelection
from wsi_pipeline.models.preprocess import preprocess
from wsi_pipeline.models.registry import build_network
from wsi_pipeline.training.augment import flip_and_turn, zoom

from ..helpers import make_card, random_network, texture


def card(size=64, **options):
    return make_card("madensenet", options, sizes=(256, 512, 768), input_size=size)


def test_scale_selection_is_a_convex_blend():
    selection, (first, second) = ScaleSelection(64), torch.randn(2, 2, 64, 9, 9)
    torch.testing.assert_close(
        selection.weights(torch.cat([first, second], 1)).sum(1), torch.ones(2, 9, 9)
    )
    torch.testing.assert_close(selection(first, first), first)


def test_without_shares_the_middle_scale_is_untouched():
    interaction, scales = Interaction(64), torch.rand(3, 2, 64, 9, 9)
    assert not torch.allclose(interaction(scales)[1], scales[1])
    interaction.shares.data.zero_()
    torch.testing.assert_close(interaction(scales)[1], scales[1])


@pytest.mark.parametrize("channels", [64, 128])
def test_grouped_weights_sum_to_one_and_are_equal_within_a_group(channels):
    features = torch.rand(2, channels, 5, 5) + 1
    weights = (GroupedAttention(channels)(features) / features).view(2, 8, channels // 8, 5, 5)
    torch.testing.assert_close(weights, weights[:, :, :1].expand_as(weights))
    torch.testing.assert_close(weights[:, :, 0].sum(1), torch.ones(2, 5, 5))
    assert weights[:, :, 0].std(1).min() > 0


def test_the_deep_layout_has_the_papers_shapes_and_gradients_reach_every_scale():
    network, shapes = random_network(card(224)), {}
    for name in ("stems.0", "branches.2", "fusion", "trunk"):
        network.get_submodule(name).register_forward_hook(
            lambda _, __, output, name=name: shapes.update({name: tuple(output.shape[1:])})
        )
    views = [torch.rand(1, 3, 224, 224, requires_grad=True) for _ in range(3)]
    network(views)[0, 1].backward()
    assert list(shapes.values()) == [(64, 56, 56), (128, 28, 28), (128, 28, 28), (1920, 7, 7)]
    assert sum(p.numel() for p in network.stems[0].parameters() if p.ndim == 4) == 75_456
    assert all(view.grad.abs().max() > 0 for view in views)


def test_triplets_stay_concentric_under_augmentation():
    inputs, random = card(128).inputs, np.random.default_rng(0)
    for _ in range(6):
        window = flip_and_turn(zoom(texture((768, 768), grain=12), 0.2, random), random)
        small, middle, _ = preprocess(torch.tensor(window.copy())[None], inputs)
        assert (
            torch.nn.functional.avg_pool2d(small, 2) - middle[..., 32:96, 32:96]
        ).abs().max() < 0.03


@pytest.mark.parametrize("layout", ["deep", "shallow"])
def test_it_starts_as_the_pretrained_backbone_on_the_middle_window(layout):
    name = "densenet201.tv_in1k"
    network = build_network(card(96, layout=layout), hub.pretrained_backbone).eval()
    views = [
        torch.tensor(texture((96, 96), seed)).permute(2, 0, 1)[None] / 255 for seed in range(3)
    ]
    with torch.no_grad():
        network.interaction.shares.zero_()
        network.fusion.reduce.conv.weight.view(-1, 3, network.fusion.norm.num_features)[:, ::2] = 0
        expected = hub.pretrained_backbone(name).eval()(network.standardise(views[1]))
        assert (network.embed(views) - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize(
    ("options", "width"),
    [
        ({"backbone": "densenet169", "layout": "shallow"}, 1664),
        ({"backbone": "resnet50", "interaction": False}, 2048),
        ({"backbone": "seresnet50", "stem": "7x7"}, 2048),
        ({"backbone": "densenet121", "fusion": False}, 3 * 1024),
        ({"backbone": "resnet18", "fusion": False, "interaction": False, "stem": "7x7"}, 3 * 512),
    ],
)
def test_every_parameter_of_an_ablation_is_trained(options, width):
    network = random_network(card(32, **options))
    views = list(torch.rand(3, 2, 3, 32, 32))
    network.loss(views, torch.tensor([0, 1])).backward()
    assert network.head.in_features == width
    assert [name for name, p in network.named_parameters() if p.grad is None] == []
