"""The adapter's file: two LoRA factors for each adapted layer, and a whole classifier, in half precision."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file
from safetensors.numpy import save as serialised

SHIPPED = Path(__file__).with_name("adapter.safetensors")


def fingerprint(model: Any) -> str:
    """Tells one base model from another, by a layer that any fine-tuning changes."""
    weights = model.state_dict().get("classifier.weight")
    return "" if weights is None else hashlib.sha256(weights.half().cpu().numpy().tobytes()).hexdigest()


def save(path: Path, weights: Mapping[str, Any], base: str) -> None:
    """Write `<layer>.down`, `<layer>.up` and `classifier.*` for the base model with that fingerprint."""
    arrays = {name: tensor.detach().half().numpy() for name, tensor in weights.items()}
    # The library's own writer makes a file that only its owner can read.
    path.write_bytes(serialised(arrays, {"base": base}))


def base_of(path: Path) -> str:
    """The fingerprint of the model that the adapter was trained on."""
    with safe_open(path, "numpy") as file:
        return str(file.metadata()["base"])


def merge(path: Path, model: Any) -> None:
    """Add the adapter to the model's own weights, after which it costs no time."""
    weights = {name: array.astype(np.float32) for name, array in load_file(path).items()}
    state = model.state_dict()
    for name, array in weights.items():
        layer, _, part = name.rpartition(".")
        if part == "up":
            target = state[f"{layer}.weight"]
            target.addmm_(target.new_tensor(array), target.new_tensor(weights[f"{layer}.down"]))
        elif part != "down":
            state[name].copy_(state[name].new_tensor(array))
