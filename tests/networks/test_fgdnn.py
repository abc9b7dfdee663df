import pytest
import torch

from wsi_pipeline.models import hub
from wsi_pipeline.models.fgdnn.guidance import CrossAttention, FuzzyMap, memberships
from wsi_pipeline.models.registry import build_network
from wsi_pipeline.models.saliency import outputs_of

from ..helpers import make_card, random_network

SMALL = {"backbone": "vit_tiny_patch16_224", "unet_width": 4, "rounds": 2, "blocks_per_round": 1}


def card(**options):
    return make_card("fgdnn", SMALL | options, input_size=48)


def test_memberships_follow_their_formulas():
    grey = torch.tensor([0.0, 0.2, 0.5, 0.7, 1.0])
    gaussian, sigmoid, trapezoid = memberships(grey.expand(1, 3, 1, 5))[0, :, 0]
    torch.testing.assert_close(gaussian, torch.exp(-((grey - 0.48) ** 2) / (2 * 0.1256)))
    torch.testing.assert_close(sigmoid, 1 / (1 + torch.exp(5 - 10 * grey)))
    torch.testing.assert_close(trapezoid, torch.tensor([0, 0.5, 1, 0.5, 0]))


@pytest.mark.parametrize("level", [0.0, 0.4, 1.0])
def test_a_flat_image_has_bounded_memberships_and_finite_gradients(level):
    image, fuzzy = torch.full((1, 3, 8, 8), level, requires_grad=True), FuzzyMap()
    fuzzy.logits.data.normal_()
    fuzzy(image).sum().backward()
    assert 0 <= memberships(image).min() <= memberships(image).max() <= 1
    assert image.grad.isfinite().all()
    assert fuzzy.weights.sum().item() == pytest.approx(1)


def test_attention_changes_only_the_class_token_as_the_guide_says():
    attention = CrossAttention(128, plain=False)
    tokens, guide = torch.randn(3, 2, 10, 128), torch.randn(2, 9, 128)
    guided = attention(tokens, guide)
    assert torch.equal(guided[:, :, 1:], tokens[:, :, 1:])
    assert not torch.allclose(guided[:, :, 0], attention(tokens, -guide)[:, :, 0], atol=1e-4)

    joined = attention.norm(torch.cat([tokens[1, :, :1], guide], 1)).transpose(0, 1)
    reference = torch.nn.MultiheadAttention(128, 2)
    reference.in_proj_weight.data = torch.cat(
        [attention.query.weight, attention.key.weight, attention.value.weight]
    )
    reference.out_proj.load_state_dict(attention.project.state_dict())
    torch.testing.assert_close(
        guided[1, :, 0], tokens[1, :, 0] + reference(joined[:1], joined, joined)[0][0]
    )


def test_without_taps_every_branch_gives_the_vits_own_tokens():
    vit = hub.blank_backbone("vit_tiny_patch16_224", 48).eval()
    network, image = build_network(card(), lambda *_: vit).eval(), torch.rand(2, 3, 48, 48)
    for tap in network.unet.taps.values():
        tap.weight.data.zero_()
    with outputs_of(*network.branches) as tokens:
        network([image])
    expected = vit._pos_embed(vit.patch_embed(network.standardise(image)))
    torch.testing.assert_close(tokens, [expected] * 3, atol=1e-5, rtol=1e-4)


def test_the_default_has_the_papers_shapes():
    network = (
        build_network(make_card("fgdnn", {}, input_size=224), hub.blank_backbone).to("meta").eval()
    )
    with outputs_of(network.unet, network.guide_tokens, *network.blocks) as seen:
        features = network.embed([torch.empty(1, 3, 224, 224, device="meta")])
    maps, guide, *rounds = seen
    assert [m.shape[1:] for m in maps] == [(48, 56, 56), (12, 112, 112), (3, 224, 224)]
    assert (guide.shape, features.shape) == ((1, 196, 768), (1, 2304))
    assert [tokens.shape for tokens in rounds] == [(3, 197, 768)] * 4
    assert sum(map(len, network.blocks)) == 12


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"granularities": ["fine"]},
        {"granularities": "coarse,medium"},
        {"guide": "cnn"},
        {"guidance": "add"},
        {"guidance": "plain"},
    ],
)
def test_every_variant_trains_all_its_parameters_and_ignores_batch_companions(options):
    network, images = random_network(card(**options)), torch.rand(3, 3, 48, 48)
    torch.testing.assert_close(network([images])[1:2], network([images[1:2]]), atol=1e-4, rtol=1e-4)
    network.loss([images], torch.tensor([0, 1, 0])).backward()
    assert [name for name, p in network.named_parameters() if p.grad is None] == []
