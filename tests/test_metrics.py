import numpy as np
import pytest
import shapely
from monai.apps.pathology.utils import compute_isolated_tumor_cells, compute_multi_instance_mask
from monai.metrics import compute_fp_tp_probs, compute_froc_curve_data, compute_froc_score
from sklearn import metrics

from wsi_pipeline.evaluation.froc import MASK_MPP, Detections, froc, judge
from wsi_pipeline.evaluation.metrics import Scored


def noisy(count, classes, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=count)
    votes = random.integers(1, 6, (count, classes)) + 2 * np.eye(classes)[labels]  # with many ties
    return Scored(labels, votes / votes.sum(1, keepdims=True))


@pytest.mark.parametrize("weighted", [False, True])
def test_scores_equal_scikit_learns(weighted):
    scored = noisy(300, 3)
    weights = np.random.default_rng(1).integers(0, 4, 300) if weighted else None
    truth, called, extra = scored.labels, scored.probabilities.argmax(1), {"sample_weight": weights}
    expected = [
        metrics.accuracy_score(truth, called, **extra),
        *metrics.precision_recall_fscore_support(truth, called, average="macro", **extra)[:3],
        metrics.roc_auc_score(truth, scored.probabilities, multi_class="ovr", **extra),
    ]
    assert list(scored.summary(weights).values()) == pytest.approx(expected)


def test_one_class_has_no_auc():
    assert Scored(np.zeros(3, int), np.tile([0.7, 0.3], (3, 1))).summary()["auc"] is None


def test_repeating_a_groups_samples_does_not_narrow_the_interval():
    scored = noisy(100, 2)
    low, high = scored.intervals(np.arange(100))["accuracy"]
    accuracy = scored.summary()["accuracy"]
    assert high - low == pytest.approx(
        2 * 1.96 * np.sqrt(accuracy * (1 - accuracy) / 100), rel=0.15
    )
    repeated = Scored(scored.labels.repeat(9), scored.probabilities.repeat(9, 0))
    assert repeated.intervals(np.arange(100).repeat(9))["accuracy"] == pytest.approx([low, high])


def test_suppression_keeps_every_peak_however_low():
    points = np.column_stack([np.arange(7.0), np.zeros(7)])
    peaks = Detections.peaks(points, np.array([0.5, 0.9, 0.8, 0.001, 0.002, 0.003, 0.0]), 1.5)
    assert peaks.points[:, 0].tolist() == [1, 5, 3]


@pytest.mark.parametrize("seed", range(3))
def test_froc_equals_monais(seed):
    random, ours, false, true, targets = np.random.default_rng(seed), [], [], [], 0
    y, x = np.mgrid[:400, :400]
    for lesions in (0, 3, 5, 4):
        discs = [
            shapely.Point(random.uniform(50, 350, 2)).buffer(random.uniform(2, 35))
            for _ in range(lesions)
        ]
        tumour = shapely.union_all([shapely.Polygon(), *discs]).difference(
            shapely.box(190, 190, 215, 215)
        )
        mask = shapely.contains_xy(tumour, x + 0.5, y + 0.5)
        points = random.integers(400, size=(60, 2))
        probabilities = random.random(60) * 0.8 + 0.2 * mask[points[:, 1], points[:, 0]]
        in_microns = shapely.transform(tumour, lambda p: p * MASK_MPP)
        ours.append(judge(Detections((points + 0.5) * MASK_MPP, probabilities), in_microns))

        labels = (
            compute_multi_instance_mask(mask.astype(int), 37.5 / MASK_MPP)
            if lesions
            else mask.astype(int)
        )
        isolated = compute_isolated_tumor_cells(labels, 275 / MASK_MPP) if lesions else []
        found = compute_fp_tp_probs(probabilities, points[:, 1], points[:, 0], labels, isolated)
        false, true, targets = [*false, *found[0]], [*true, *found[1]], targets + found[2]
    expected = compute_froc_score(
        *compute_froc_curve_data(np.array(false), np.array(true), targets, 4)
    )
    result = froc(ours)
    assert 0 < expected < 1
    assert (result["lesions"], result["score"]) == (targets, pytest.approx(expected))
