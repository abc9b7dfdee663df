import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from wsi_pipeline.errors import ModelError
from wsi_pipeline.models import hub
from wsi_pipeline.models.checkpoint import Checkpoint, save_checkpoint

from .helpers import make_card, random_network, write_checkpoint


def edited(path, target, drop=None, **card):
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    metadata["card"] = json.dumps(json.loads(metadata["card"]) | card)
    save_file({k: v for k, v in load_file(path).items() if k != drop}, target, metadata)
    return target


def test_a_slim_checkpoint_holds_only_what_differs_and_checks_its_backbone(tmp_path, monkeypatch):
    card = make_card()
    network, backbone = random_network(card), tmp_path / "backbone.safetensors"
    save_file(network.backbone.state_dict(), backbone)
    monkeypatch.setattr(hub, "backbone_file", lambda _: backbone)
    network.backbone.bn1.bias.data += 1
    save_checkpoint(tmp_path / "slim.safetensors", card, network, ["test_resnet"])
    assert set(load_file(tmp_path / "slim.safetensors")) == {
        "backbone.bn1.bias",
        "head.weight",
        "head.bias",
    }
    loaded = Checkpoint.open(tmp_path / "slim.safetensors").load()
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=1e-3, atol=1e-6)

    save_file(random_network(card, seed=1).backbone.state_dict(), backbone)
    with pytest.raises(ModelError, match="is not the test_resnet"):
        Checkpoint.open(tmp_path / "slim.safetensors").load()


def test_a_missing_tensor_is_never_left_untrained(tiny_model, tmp_path):
    with pytest.raises(ModelError, match="do not fit"):
        Checkpoint.find(edited(tiny_model, tmp_path / "m.safetensors", drop="head.bias")).load()


@pytest.mark.parametrize(
    ("change", "message"), [({"format_version": 2}, "newer"), ({"name": "../up"}, "damaged")]
)
def test_unusable_cards_are_refused(tiny_model, tmp_path, change, message):
    with pytest.raises(ModelError, match=message):
        Checkpoint.find(edited(tiny_model, tmp_path / "m.safetensors", **change))


def test_a_pickle_is_refused(tmp_path):
    torch.save({"weight": torch.ones(1)}, tmp_path / "m.pt")
    with pytest.raises(ModelError, match="not a wsi-pipeline checkpoint"):
        Checkpoint.find(tmp_path / "m.pt")


def test_other_weights_cannot_take_a_bundled_name(tmp_path):
    with pytest.raises(ModelError, match="not the bundled model"):
        Checkpoint.find(write_checkpoint(tmp_path / "m.safetensors", name="MADenseNet"))
