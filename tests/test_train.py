import json
import subprocess
import sys

import numpy as np
import pytest
import torch

from wsi_pipeline import evaluate, explain, infer, tile, train
from wsi_pipeline.cohort.workspace import Workspace
from wsi_pipeline.datasets.images import LooseImage
from wsi_pipeline.datasets.items import Item, read_labelled
from wsi_pipeline.errors import DataError, UsageError
from wsi_pipeline.inference import executors
from wsi_pipeline.models.checkpoint import Checkpoint
from wsi_pipeline.readers import Readers
from wsi_pipeline.training import trainer
from wsi_pipeline.training.batches import Batches, balanced_order
from wsi_pipeline.training.optimise import rates_at
from wsi_pipeline.training.samples import Sample
from wsi_pipeline.training.start import Start

from .helpers import WSI, make_card, rows_of, texture, write_checkpoint, write_image, wsi

QUICK = {"batch_size": 16, "rates": {"new": 0.01, "pretrained": 0.01}, "device": "cpu"}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Two classes that differ in grain, in 12 patients."""
    folder, lines = tmp_path_factory.mktemp("images"), ["path,label,patient"]
    for number in range(96):
        label = ("normal", "cancer")[number % 2]
        write_image(
            folder / label / f"{number}.png",
            texture((32, 32), number, grain=0.6 + 3 * (number % 2)),
        )
        lines.append(f"{label}/{number}.png,{label},p{number % 12}")
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """A checkpoint to fine-tune, so that nothing is downloaded."""
    return write_checkpoint(
        tmp_path_factory.mktemp("start") / "s.safetensors", sizes=(32,), mpp=None
    )


def weights(run):
    return Checkpoint.find(run).load().state_dict()


def test_images_train_and_evaluate_says_what_was_seen(images, start, tmp_path):
    (run,) = train(images, tmp_path / "mine", model=start, epochs=12, **QUICK)
    assert run.scores["test_auc"] > 0.95
    assert len(rows_of(run.folder / "curves.csv")) == 12
    assert (run.folder / "curves.png").exists()
    result = wsi("evaluate", images / "labels.csv", "--model", run.folder, "--json", cwd=tmp_path)
    report = json.loads(result.stdout)
    assert (report["model"], report["n"], report["patients"]["n"]) == ("mine", 96, 12)
    assert min(report[name] for name in ("accuracy", "precision", "recall", "f1", "auc")) > 0.9
    assert report["seen"] == {part: sum(run.windows[part].values()) for part in ("train", "valid")}
    assert "were used to train" in result.stderr
    assert len(list((tmp_path / report["folder"]).glob("*.png"))) == 3
    with pytest.raises(UsageError, match="other data or settings"):
        train(images, run.folder, model=start, epochs=3, **QUICK)


def test_a_pretrained_baseline_with_a_frozen_backbone(images, tmp_path):
    settings = {
        "input_size": 32,
        "frozen_backbone": True,
        "stain": "none",
        "stain_augmentation": False,
        "slim": True,
    }
    (run,) = train(
        images,
        tmp_path / "frozen",
        model="timm:densenet121",
        input_mpp=1.0,
        device="cpu",
        **settings,
    )
    checkpoint = Checkpoint.find(run.folder)
    inputs = checkpoint.card.inputs
    assert run.scores["test_auc"] > 0.95
    assert set(weights(run.folder)) - set(checkpoint.borrowed) == {"head.weight", "head.bias"}
    assert (inputs.mpp, inputs.finest_mpp, inputs.sizes, inputs.stain.method) == (
        0.5,
        1.0,
        (64,),
        "none",
    )
    np.testing.assert_allclose(inputs.mean, np.divide((190, 120, 180), 255), atol=0.02)
    np.testing.assert_allclose(inputs.std, 30 / 255, atol=0.03)


def test_a_killed_run_resumes_to_the_same_weights(images, start, tmp_path, monkeypatch):
    settings = {"model": start, "epochs": 3, "name": "same", **QUICK}
    train(images, tmp_path / "whole", **settings)
    save_state = trainer.save_state

    def dying(path, state, *rest):
        save_state(path, state, *rest)
        if state.step == 7:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(trainer, "save_state", dying)
    with pytest.raises(KeyboardInterrupt):
        train(images, tmp_path / "killed", **settings)
    train(images, tmp_path / "killed", **settings)
    assert rows_of(tmp_path / "killed" / "curves.csv") == rows_of(tmp_path / "whole" / "curves.csv")
    torch.testing.assert_close(
        weights(tmp_path / "killed"), weights(tmp_path / "whole"), rtol=0, atol=0
    )


def test_folds_predict_each_image_once(images, start, tmp_path):
    settings = {"model": start, "frozen_backbone": True, "folds": 3, "device": "cpu"}
    (one,) = train(images / "labels.csv", tmp_path / "cv", fold=1, **settings)
    runs = train(images / "labels.csv", tmp_path / "cv", **settings)
    rows = rows_of(tmp_path / "cv" / "out-of-fold.csv")
    assert runs[1] == one
    assert sorted(row["id"] for row in rows) == sorted(
        row["path"] for row in rows_of(images / "labels.csv")
    )
    accuracies = [run.scores["test_accuracy"] for run in runs]
    summary = json.loads((tmp_path / "cv" / "folds.json").read_bytes())["test_accuracy"]
    assert summary == pytest.approx(
        {"mean": np.mean(accuracies), "std": np.std(accuracies, ddof=1)}
    )
    assert Checkpoint.find(runs[2].folder).card.name == "cv-fold-2"


def test_two_processes_under_torchrun(images, start, tmp_path):
    (tmp_path / "r.toml").write_text(
        "rates = { new = 0.01, pretrained = 0.01 }\nbatch_size = 16\nepochs = 12"
    )
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--nnodes=1"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    call = [
        WSI,
        "train",
        images,
        "--model",
        start,
        "--recipe",
        "r.toml",
        "-o",
        "run",
        "--device",
        "cpu",
    ]
    result = subprocess.run(
        [*launch, *loopback, *call], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "on 2 processes" in result.stderr
    assert result.stdout.count("test auc") == 1
    assert json.loads((tmp_path / "run" / "result.json").read_bytes())["test_auc"] > 0.95
    held_out = [
        row["id"] for row in rows_of(tmp_path / "run" / "split.csv") if row["split"] == "test"
    ]
    assert [row["id"] for row in rows_of(tmp_path / "run" / "test-predictions.csv")] == sorted(
        held_out
    )


def test_training_and_inference_give_the_network_the_same_tensor(tmp_path, monkeypatch):
    shape = {"sizes": (96,), "finest_mpp": 1.0, "input_size": 64}
    model, inputs = write_checkpoint(tmp_path / "m.safetensors", **shape), make_card(**shape).inputs
    item = Item("a", write_image(tmp_path / "in" / "a.png", texture((53, 50))), input_mpp=1.0)
    image = LooseImage.for_model(item, inputs)
    with Readers(1) as readers:
        batches = Batches(inputs, Start.resolve(model).recipe, torch.device("cpu"), readers)
        ((trained_on, _),) = batches.plain([Sample(item, image, image.centres(inputs)[0], 0)])
    inferred_on = []
    monkeypatch.setattr(
        executors.OnnxExecutor,
        "_score",
        lambda _, v: inferred_on.extend(v) or [torch.ones(1, 2)] * 2,
    )
    infer(output=tmp_path / "o", model=model, images=tmp_path / "in", input_mpp=1.0, device="cpu")
    torch.testing.assert_close(inferred_on, trained_on, rtol=0, atol=0)


def test_classes_are_drawn_equally():
    samples = [Sample(None, None, None, int(number < 10)) for number in range(100)]
    counts = np.bincount(balanced_order(samples, 100, [0]), minlength=100)
    assert (counts[:10].tolist(), counts[10:].sum(), counts[10:].max()) == ([5] * 10, 50, 1)


def test_the_plateau_schedule_equals_torchs():
    recipe = Start.resolve("madensenet").recipe
    optimizer = torch.optim.SGD([torch.zeros(1)], 0.01)
    reference, losses = (
        torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=5),
        [3, 2, *[2.5] * 8, 1, *[2] * 7],
    )
    for epoch, loss in enumerate(losses, 1):
        reference.step(loss)
        assert rates_at(recipe, 0, 1, losses[:epoch])["new"] == pytest.approx(
            optimizer.param_groups[0]["lr"]
        )


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"epoch": 3}, "epoch: no such setting"),
        ({"options": {"depth": 1}}, "depth: no such"),
        ({"rates": {"cnn": 1}}, "no cnn"),
    ],
)
def test_a_misspelt_setting_is_refused(images, start, tmp_path, wrong, message):
    with pytest.raises(UsageError, match=message):
        train(images, tmp_path / "run", model=start, **wrong)


def test_from_annotated_slides_to_a_checked_model(manifest, tmp_path):
    start, workspace = (
        write_checkpoint(tmp_path / "s.safetensors", sizes=(192,), input_size=48),
        tmp_path / "out",
    )
    tile(manifest.parent / "0.svs", workspace)
    settings = {"model": start, "workspace": workspace, "patches_per_slide": 60, **QUICK}
    (counted,) = train(manifest, tmp_path / "run", dry_run=True, **settings)
    assert counted.windows["train"] == {"normal": 120, "tumor": 60}
    assert not (tmp_path / "run").exists()

    (run,) = train(manifest, tmp_path / "run", epochs=5, **settings)
    assert sorted(store.stem for store in (run.folder / "stores").iterdir()) == list("12345")
    infer(
        [manifest.parent / "4.svs", manifest.parent / "5.svs"],
        workspace,
        model=run.folder,
        stride=160,
    )
    report = evaluate(manifest, workspace, model=run.folder)
    assert (report["unit"], report["seen"]) == ("window", {"train": 0, "valid": 0})
    assert report["auc"] > 0.98
    assert (report["slides"]["auc"], report["froc"]["score"], report["froc"]["lesions"]) == (
        1,
        1,
        1,
    )
    assert json.loads((workspace / "5" / "run" / "summary.json").read_bytes())["stride"] == 160
    (picture,) = explain(manifest.parent / "5.svs", workspace, model=run.folder, top=2)
    assert picture == workspace / "5" / "run" / "explanation.png"


def test_a_positive_slide_without_outlines_is_no_source_of_negatives(
    manifest, tiny_model, tmp_path
):
    unannotated = manifest.with_name("unannotated.csv")
    unannotated.write_text(manifest.read_text().replace("1.png", ""))
    with pytest.raises(DataError, match=r"1\.svs: is labelled tumor but has no outline"):
        train(unannotated, tmp_path / "run", model=tiny_model, dry_run=True)


def test_the_middle_of_the_sizes_given_is_labelled_and_healthy_comes_first(images, tmp_path):
    table = images / "renamed.csv"
    table.write_text((images / "labels.csv").read_text().replace(",normal,", ",healthy,"))
    data = read_labelled(table, None, Workspace(tmp_path))
    card = Start.resolve("madensenet", {"sizes": (8, 16, 24)}).card(data, tmp_path)
    assert (card.inputs.labelled, card.inputs.stride, card.classes) == (
        16,
        16,
        ("healthy", "cancer"),
    )


def test_training_takes_a_slides_corrected_resolution_from_the_workspace(manifest, tmp_path):
    tile(manifest.parent / "0.svs", tmp_path, input_mpp=0.35)
    items = read_labelled(manifest, None, Workspace(tmp_path)).items
    assert [item.input_mpp for item in items[:2]] == [0.35, None]
