"""What each module of a bundled model contributes: validation scores with it switched off.

    python benchmarks/switch_off.py fgdnn PCAM_FOLDER/valid --input-mpp 0.972

Nothing is retrained, so this shows what the trained network relies on. A retrained ablation is
`wsi train --option`.
"""

import argparse
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import torch

from wsi_pipeline import evaluate
from wsi_pipeline.models.checkpoint import Checkpoint, save_checkpoint

# The tensors that are set to zero, each with the part of it that is.
ALL = ...
SWITCHES = {
    "madensenet": {
        "interaction": {"interaction.shares": ALL},
        "grouped attention": {"fusion.grouped.*": ALL},
        "channel attention": {"fusion.channel.excite.*": ALL},
        "pyramid": {"fusion.near.*": ALL, "fusion.far.*": ALL},
        "256 px window": {"stems.0.stem1.conv.*": ALL},
        "512 px window": {"stems.1.stem1.conv.*": ALL},
        "768 px window": {"stems.2.stem1.conv.*": ALL},
    },
    "fgdnn": {
        "U-Net": {"unet.taps.*": ALL},
        "fuzzy map": {"guide_tokens.project.weight": ALL},
        "cross-attention": {"rounds.*.attention.project.*": ALL},
        "rounds' MLPs": {"rounds.*.mlp.3.*": ALL},
        "coarse branch": {"head.weight": (ALL, slice(0, 192))},
        "medium branch": {"head.weight": (ALL, slice(192, 384))},
        "fine branch": {"head.weight": (ALL, slice(384, None))},
    },
    "amfnet": {
        "FABNet": {"head.weight": (ALL, slice(0, 1024))},
        "ViT": {"head.weight": (ALL, slice(1024, None))},
        "squeeze-and-excitation": {"cnn.attention*.excite.*": ALL},
        "non-local attention": {"cnn.attention*.non_local.norm.[wb]*": ALL},
        "adaptive fusion": {"fusion.excite.*": ALL},
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=SWITCHES)
    parser.add_argument("data", type=Path)
    parser.add_argument("--input-mpp", type=float)
    arguments = parser.parse_args()
    checkpoint = Checkpoint.find(arguments.model)
    card = checkpoint.card.model_copy(update={"name": "switched"})
    for name, zeros in ({"nothing": {}} | SWITCHES[arguments.model]).items():
        network = checkpoint.load()
        for pattern, part in zeros.items():
            matches = [t for key, t in network.state_dict().items() if fnmatchcase(key, pattern)]
            assert matches, pattern
            with torch.no_grad():
                for tensor in matches:
                    tensor[part] = 0
        with tempfile.TemporaryDirectory() as scratch:
            save_checkpoint(path := Path(scratch, "switched.safetensors"), card, network)
            report = evaluate(arguments.data, scratch, model=path, input_mpp=arguments.input_mpp)
        print(f"| {name} | {report['auc']:.4f} | {report['accuracy']:.1%} |", flush=True)


if __name__ == "__main__":
    main()
