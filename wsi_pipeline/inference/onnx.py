"""A checkpoint as an ONNX Runtime session. The export is made once and cached."""

import hashlib
import io
import logging
import os
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from platformdirs import user_cache_path
from torch import Tensor

from .. import models
from ..files import atomic
from ..models.checkpoint import Checkpoint
from ..models.network import Network

log = logging.getLogger(__name__)


def open_session(checkpoint: Checkpoint) -> Any:
    return session_of(_cached_export(checkpoint))


def session_of(graph: Path | bytes) -> Any:
    """Each call to it runs on the caller's thread alone."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read on import; it is on by default
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it takes 30 MB a thread, and is no quicker
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def _cached_export(checkpoint: Checkpoint) -> Path | bytes:
    key = hashlib.sha256(f"{checkpoint.sha256} {torch.__version__}".encode())
    for source in sorted(Path(models.__file__).parent.rglob("*.py")):
        key.update(source.read_bytes())
    path = user_cache_path("wsi-pipeline") / f"{key.hexdigest()[:32]}.onnx"
    if os.access(path, os.R_OK):
        return path
    log.info("Preparing %s for the CPU; this happens once", checkpoint.card.name)
    graph = _export(checkpoint)
    with suppress(OSError), atomic(path) as draft:  # a job without a writable home still runs
        draft.write_bytes(graph)
    return graph


class _Scoring(torch.nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, views: list[Tensor]) -> tuple[Tensor, Tensor]:
        return self.network.score(views)


def _export(checkpoint: Checkpoint) -> bytes:
    inputs = checkpoint.card.inputs
    views = [torch.zeros(2, 3, inputs.input_size, inputs.input_size) for _ in inputs.sizes]
    names = [f"view{number}" for number in range(len(views))]
    network = checkpoint.load().requires_grad_(False)  # or tracing keeps every activation
    graph: Any = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but several times quicker than its successor.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        torch.onnx.export(
            _Scoring(network).eval(),
            (views,),
            graph,
            input_names=names,
            dynamic_axes={name: {0: "batch"} for name in names},
            dynamo=False,
        )
    return bytes(graph.getbuffer())
