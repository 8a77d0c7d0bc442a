"""A model as ONNX, checked against torch before it is written."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor, nn

from strategies.base.trained import TrainedModel
from tailflower.serving.model import Model
from tailflower_core.data.batches import model_inputs
from tailflower_core.errors import InputError, RunError
from tailflower_core.files import write_atomically
from tailflower_core.randomness import torch_generator

TOLERANCE = 1e-4


class _Pipeline(nn.Module):
    """From encoded inputs to probabilities, through the head with which the run predicts."""

    def __init__(self, trained: TrainedModel) -> None:
        super().__init__()
        self._trained = trained
        self.frozen = trained.method.features.backbone or nn.Identity()
        self.model = trained.model.module
        # The exporter takes each tensor for one of its own, and flat arrays hold many.
        for tensor in self.model.state_dict(keep_vars=True).values():
            tensor.data = tensor.data.clone()

    def forward(self, inputs: Tensor) -> Tensor:
        features = self.frozen(model_inputs(inputs, self._trained.method.plan.data))
        return self._trained.logits(features).softmax(1)


def export_onnx(model: Model, out: Path) -> float:
    """Write the model, and return the largest difference from torch's probabilities."""
    try:
        import onnx
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError:
        raise InputError(
            "export needs ONNX. Run: pip install onnx onnxruntime onnxscript"
        ) from None
    if model.trained is None:
        raise InputError(
            f"{model.path} is an estimator of ildl_local, not a torch model. Use predict."
        )
    if out.suffix != ".onnx" or out.is_dir():
        raise InputError(f"--out: {out} is not an ONNX file. Give a name that ends in .onnx.")

    def inputs(size: int) -> Tensor:
        shape, generator = (size, *model.schema.input_shape), torch_generator("export", size)
        if model.schema.holds_images:
            return torch.randint(256, shape, generator=generator, dtype=torch.uint8)
        return torch.randn(shape, generator=generator)

    pipeline = _Pipeline(model.trained).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                pipeline,
                (inputs(3),),
                input_names=["inputs"],
                output_names=["probabilities"],
                dynamic_shapes=[{0: "batch"}],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise RunError(f"torch can't export this model: {reason}. Use predict.") from error
    assert program is not None
    exported = program.model_proto
    for node in exported.graph.node:
        del node.metadata_props[:]  # Stack traces, with this machine's paths.
    onnx.helper.set_model_props(exported, {"schema": model.schema.model_dump_json()})
    content = exported.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    with torch.no_grad():
        gaps = [
            (pipeline(batch) - torch.from_numpy(session.run(None, {"inputs": batch.numpy()})[0]))
            .abs()
            .max()
            for batch in (inputs(1), inputs(16))
        ]
    gap = float(torch.stack(gaps).max())
    if not gap <= TOLERANCE:
        raise RunError(f"The exported model differs from torch by {gap:.1e}. Nothing was written.")
    write_atomically(out, content)
    return gap
