import json
import os
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from wsi_pipeline import PatchStore, heatmap, infer, tile
from wsi_pipeline.errors import ModelError, SlideError, UsageError
from wsi_pipeline.inference.executors import TorchExecutor
from wsi_pipeline.models.checkpoint import Checkpoint
from wsi_pipeline.models.preprocess import preprocess
from wsi_pipeline.readers import Readers
from wsi_pipeline.stain import Stain

from .helpers import (
    make_card,
    random_network,
    rows_of,
    texture,
    write_checkpoint,
    write_image,
    write_tiff,
)


def table_of(outcome):
    return np.loadtxt(outcome.output, delimiter=",", skiprows=1, ndmin=2)


def source_of(outcome):
    return json.loads(outcome.output.with_name("summary.json").read_bytes())["read_from"]


def by_hand(model, windows):
    """Pillow's resize and eager torch, with none of the engine."""
    small = [Image.fromarray(window).resize((32, 32), Image.BILINEAR) for window in windows]
    with torch.no_grad():
        view = torch.tensor(np.stack(small)).permute(0, 3, 1, 2) / 255
        return Checkpoint.open(model).load()([view]).softmax(1).numpy()


def test_each_row_holds_the_prediction_for_its_own_box(tmp_path):
    pixels = texture((3700, 1100), contrast=10)
    pixels[..., 1] = np.linspace(0, 140, 3700) * np.linspace(0.2, 1, 1100)[:, None]
    model = write_checkpoint(tmp_path / "m.safetensors", stain=Stain("none"))
    (outcome,) = infer(write_tiff(tmp_path / "a.tif", pixels), tmp_path, model=model, batch_size=5)
    table = table_of(outcome)
    padded = np.pad(pixels, ((0, 512), (0, 512), (0, 0)), constant_values=255)
    expected = by_hand(
        model, [padded[y : y + h, x : x + w] for x, y, w, h in table[:, :4].astype(int)]
    )
    assert list(rows_of(outcome.output)[0]) == [
        "minx",
        "miny",
        "width",
        "height",
        "prob_normal",
        "prob_tumor",
    ]
    assert len(table) == 8 * 3
    assert expected[:, 1].std() > 0.01
    np.testing.assert_allclose(table[:, 4:], expected, atol=1e-3)
    assert outcome.score == table[:, 5].max()


def test_store_and_slide_give_the_same_predictions(slide_path, tiny_model, tmp_path):
    moved = shutil.copy(slide_path, tmp_path)
    (direct,) = infer(moved, tmp_path / "direct", model=tiny_model)
    tile(moved, tmp_path / "stored")
    os.remove(moved)  # noqa: PTH107
    (stored,) = infer(output=tmp_path / "stored", model=tiny_model)
    assert (source_of(direct), source_of(stored)) == ("slide", "store")
    np.testing.assert_array_equal(table_of(direct), table_of(stored))
    assert heatmap(output=tmp_path / "stored")[0].output.exists()


@pytest.mark.parametrize(
    "other", [{"stain": "none"}, {"mpp": 1.0}, {"sizes": (128,), "stride": 1024}]
)
def test_a_store_that_does_not_suit_the_model_is_not_used(slide_path, tiny_model, tmp_path, other):
    moved = tmp_path / "node.svs"
    tile(shutil.copy(slide_path, moved), tmp_path, **other)
    assert source_of(infer(output=tmp_path, model=tiny_model)[0]) == "slide"
    moved.unlink()
    assert "is gone" in infer(output=tmp_path, model=tiny_model, force=True)[0].error


def test_a_slide_that_changed_is_read_again(tiny_model, tmp_path):
    tile(write_tiff(tmp_path / "a.tif", texture((600, 600))), tmp_path)
    write_tiff(tmp_path / "a.tif", texture((1100, 600), seed=1))
    (outcome,) = infer(output=tmp_path, model=tiny_model)
    assert (source_of(outcome), outcome.patches) == ("slide", 6)


def test_models_that_share_a_read_predict_as_they_do_alone(slide_path, tiny_model, tmp_path):
    models = [
        tiny_model,
        write_checkpoint(tmp_path / "b.safetensors", name="b", sizes=(300,)),
        write_checkpoint(tmp_path / "c.safetensors", name="c", mpp=1.0, stain=Stain("none")),
    ]
    for model, together in zip(
        models, infer(slide_path, tmp_path / "all", model=models), strict=True
    ):
        (alone,) = infer(slide_path, tmp_path / "alone", model=model)
        np.testing.assert_array_equal(table_of(together), table_of(alone))


def test_tta_is_the_mean_over_the_eight_symmetries(tmp_path):
    pixels = texture((512, 512), contrast=60, grain=30)
    model = write_checkpoint(tmp_path / "m.safetensors", stain=Stain("none"))
    (outcome,) = infer(write_tiff(tmp_path / "a.tif", pixels), tmp_path, model=model, tta=True)
    each = by_hand(
        model, [np.rot90(side, turns) for side in (pixels, pixels[::-1]) for turns in range(4)]
    )
    assert np.abs(each[0] - each.mean(0)).max() > 0.002
    np.testing.assert_allclose(table_of(outcome)[0, 4:], each.mean(0), atol=1e-3)


def test_new_predictions_remove_the_old_heatmap(slide_path, tiny_model, tmp_path):
    infer(slide_path, tmp_path, model=tiny_model)
    picture = heatmap(output=tmp_path)[0].output
    infer(output=tmp_path, model=tiny_model, stride=1024)
    assert not picture.exists()


def test_a_crashed_reader_is_replaced():
    with Readers(1) as readers:
        first = readers.call("a.svs", os.getpid)
        with pytest.raises(SlideError, match=r"a\.svs: its reader crashed"):
            readers.call("a.svs", os._exit, 139)
        assert readers.call("b.svs", os.getpid) not in (first, os.getpid())


def test_running_out_of_memory_halves_the_batch():
    card = make_card(sizes=(32,))
    network, windows = (
        random_network(card),
        torch.tensor(np.stack([texture((32, 32), s) for s in range(12)])),
    )
    expected = network(preprocess(windows, card.inputs)).softmax(1).detach()
    room = 3

    def guard(_, arguments):
        if len(arguments[0]) > room:
            raise torch.OutOfMemoryError

    network.backbone.register_forward_pre_hook(guard)
    executor = TorchExecutor(network, card.inputs, torch.device("cpu"), 12, tta=False)
    np.testing.assert_allclose(executor.submit(windows)().probabilities, expected, atol=1e-5)
    assert executor.batch_size == 3
    room = 0
    with pytest.raises(ModelError, match="too little free memory"):
        executor.submit(windows)


def test_detail_finer_than_the_training_images_is_smoothed_away():
    stripes = torch.zeros(1, 64, 64, 3, dtype=torch.uint8)
    stripes[:, ::2] = 255
    sharp, smooth = (
        preprocess(stripes, make_card(sizes=(64,), input_size=64, finest_mpp=finest).inputs)[0]
        for finest in (0.5, 1.0)
    )
    assert sharp.std() > 0.49
    assert smooth[..., 4:-4, :].std() < 0.01


def test_a_model_of_unknown_scale_needs_one_for_slides(slide_path, tiny_model, tmp_path):
    model = write_checkpoint(tmp_path / "m.safetensors", mpp=None)
    with pytest.raises(UsageError, match="--mpp"):
        infer(slide_path, tmp_path, model=model)
    stated = table_of(infer(slide_path, tmp_path, model=model, mpp=0.5)[0])
    np.testing.assert_array_equal(
        stated, table_of(infer(slide_path, tmp_path, model=tiny_model)[0])
    )
    with pytest.raises(UsageError, match=r"works at 0\.5"):
        infer(slide_path, tmp_path, model=tiny_model, mpp=1.0)


def test_loose_images_are_rescaled_and_pooled_or_refused(tmp_path):
    model = write_checkpoint(tmp_path / "m.safetensors", sizes=(64,), stain=Stain("none"))
    pixels, folder = texture((128, 64), contrast=60, grain=9), tmp_path / "images"
    write_image(folder / "=fine.png", pixels.repeat(2, 0).repeat(2, 1))
    write_image(folder / "small.png", pixels)
    (folder / "broken.png").write_text("no image")
    done, *failed = infer(output=tmp_path / "out", model=model, images=folder, input_mpp=0.25)
    fine, _, small = rows_of(done.output)
    expected = by_hand(model, np.hsplit(pixels, 2)).mean(0)
    assert (fine["path"], float(fine["prob_tumor"])) == (
        "'=fine.png",
        pytest.approx(expected[1], abs=1e-3),
    )
    assert "smaller than the model's window" in small["error"]
    assert [outcome.id for outcome in failed] == ["broken.png", "small.png"]
    assert "--input-mpp" in infer(output=tmp_path / "out", model=model, images=folder)[0].error


def test_the_bundled_madensenet_matches_eager_torch_and_uses_every_scale(tmp_path):
    from wsi_pipeline.slides.synthetic import SyntheticSlide

    path = SyntheticSlide(
        (1536, 1024), 0.5, node=(0.5, 0.5, 2, 2), lesion=(0.8, 0.5, 0.3, 2)
    ).write(tmp_path / "a.svs")
    store = PatchStore(tile(path, tmp_path)[0].output)
    table = table_of(infer(output=tmp_path, model="madensenet", device="cpu")[0])
    checkpoint = Checkpoint.find("madensenet")
    network = checkpoint.load()
    views = preprocess(torch.from_numpy(store.patches(768).compute()), checkpoint.card.inputs)
    with torch.no_grad():
        logits = network(views)
        np.testing.assert_allclose(table[:, 4:], logits.softmax(1), atol=1e-3)
        for scale in range(3):  # normal tissue, with one view taken from the lesion
            mixed = [view[[2 if number == scale else 0]] for number, view in enumerate(views)]
            assert (network(mixed) - logits[0]).abs().max() > 0.01
