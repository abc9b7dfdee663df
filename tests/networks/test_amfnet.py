import pytest
import torch
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from torch.nn.functional import cross_entropy

from wsi_pipeline.models import hub
from wsi_pipeline.models.amfnet import AMFNet
from wsi_pipeline.models.amfnet.fabnet import FusionAttention, NonLocal
from wsi_pipeline.models.amfnet.metric import kernel_metric, triplet_metric
from wsi_pipeline.models.amfnet.network import AdaptiveFusion
from wsi_pipeline.models.registry import build_network
from wsi_pipeline.models.saliency import outputs_of
from wsi_pipeline.training.optimise import make_optimizer, rates_at
from wsi_pipeline.training.recipe import combine

from ..helpers import make_card, random_network


def small(**options):
    return random_network(make_card("amfnet", {"vit": "test_vit"} | options, input_size=64))


def test_fusion_weights_sum_to_one_and_uniform_ones_change_nothing():
    fusion, features = AdaptiveFusion(1792, rescale=True), torch.randn(2, 1792)
    torch.testing.assert_close(fusion(features), features)
    fusion.excite.weight.data.normal_()
    torch.testing.assert_close(fusion.weights(features).sum(1), torch.ones(2))
    assert fusion.squeeze.out_features == 112


def test_non_local_attention_starts_as_the_identity():
    features = torch.randn(2, 32, 7, 7)
    torch.testing.assert_close(NonLocal(32, 2)(features), features)


@pytest.mark.parametrize("labels", [[1], [0, 0, 0], [0, 2, 2, 0, 2]])
def test_the_metric_is_a_finite_hinge(labels):
    labels = torch.tensor(labels)
    logits = torch.randn(3, len(labels), 3, requires_grad=True)
    for metric in (triplet_metric, lambda *three: kernel_metric(*three, labels)):
        assert metric(logits[0], logits[0], logits[0]).item() == pytest.approx(1)
        assert metric(logits[0], logits[0], logits[0] + 100) < 1
        assert metric(*logits) >= 0
        assert torch.autograd.grad(metric(*logits), logits)[0].isfinite().all()


def test_the_kernel_metric_equals_mmd_written_out():
    logits, labels = (
        torch.randn(3, 6, 3, generator=torch.Generator().manual_seed(0)),
        torch.tensor([0, 0, 2, 2, 2, 0]),
    )

    def distance(x, y):
        gamma = (
            1 / torch.tensor(euclidean_distances(torch.cat([x, y]), squared=True)).median().item()
        )

        def mmd(rows):
            a, b = x[rows], y[rows]
            return sum(
                s * rbf_kernel(p, q, gamma).mean() for s, p, q in ((1, a, a), (1, b, b), (-2, a, b))
            )

        return (mmd(labels >= 0) + (mmd(labels == 0) + mmd(labels == 2)) / 2) / 2

    expected = distance(logits[0], logits[1]) - distance(logits[0], logits[2]) + 1
    assert kernel_metric(*logits, labels).item() == pytest.approx(expected, abs=1e-4)


def test_the_loss_has_the_papers_weights():
    network, labels = small(), torch.tensor([0, 1])
    with outputs_of(network.cnn_head, network.vit_head, network.head) as seen:
        loss = network.loss([torch.rand(2, 3, 64, 64)], labels)
    cnn, vit, fused = seen
    hinge = ((fused - cnn).norm(dim=1) - (fused - vit).norm(dim=1) + 1).relu().mean()
    parts = torch.stack([*(cross_entropy(logits, labels) for logits in seen), hinge])
    torch.testing.assert_close(loss, parts @ torch.tensor([1, 0.5, 0.2, 0.2]), atol=1e-4, rtol=1e-4)


def test_each_parameter_has_one_rate_and_the_rates_change_at_epochs_51_and_76():
    network, recipe = small(), combine(AMFNet.recipe)
    groups = {g["name"]: set(g["params"]) for g in make_optimizer(network, recipe).param_groups}
    assert groups["vit"] == {*network.vit.parameters(), *network.vit_head.parameters()}
    assert groups["cnn"] == set(network.parameters()) - groups["vit"]
    rates = [tuple(rates_at(recipe, epoch - 1, 100, []).values()) for epoch in (50, 51, 75, 76)]
    assert rates == [(1e-4, 1e-5), (2e-5, 5e-6), (2e-5, 5e-6), (1e-6, 1e-6)]


def test_the_default_has_the_papers_shapes():
    network = (
        build_network(make_card("amfnet", {}, input_size=224), hub.blank_backbone).to("meta").eval()
    )
    with outputs_of(*(m for m in network.cnn if isinstance(m, FusionAttention))) as seen:
        assert network.embed([torch.empty(1, 3, 224, 224, device="meta")]).shape == (1, 1792)
    assert [m.shape[1:3] for m in seen] == [(128, 28), (256, 14), (512, 7), (1024, 7)]


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "kernel"},
        {"metric": "none", "adaptive_fusion": False},
        {"multi_objective": False},
    ],
)
def test_every_parameter_of_an_ablation_is_trained(options):
    network = small(**options)
    network.loss([torch.rand(2, 3, 64, 64)], torch.tensor([0, 1])).backward()
    assert [name for name, p in network.named_parameters() if p.grad is None] == []
