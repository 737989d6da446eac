"""Train the judge's adapter on pairs/*.tsv, and keep the epoch that does best on held-out.tsv."""

import argparse
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import torch
from augment import epoch_of, near_unrelated_pairs
from labelled import HERE, LABELS, Pair, read_pairs
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForSequenceClassification, AutoTokenizer, get_linear_schedule_with_warmup

from everwas_pipelines.verdicts import REPLACES_ABOVE
from everwas_vectors.hub import PINNED
from everwas_vectors.judge import model as adapter
from everwas_vectors.judge.model import BASE_MODEL, skip_unused_positions

SEED = 0
RANK = 8
SCALE = 2
BATCH = 32
MAX_TOKENS = 96


class Stage(NamedTuple):
    """One run of training. The second goes on from the first."""

    name: str
    epochs: int
    decay_epochs: int
    """When the learning rate would reach zero."""
    learning_rate: float
    repeats: Mapping[str, int]
    """How often an epoch goes through these files. It goes through the others once."""


STAGES = (
    Stage("broad", 4, 7, 1e-3, {"implied": 0}),
    Stage("hard", 2, 2, 5e-4, {"implied": 3, "contrasts": 2}),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=adapter.SHIPPED_ADAPTER)
    parser.add_argument("--checkpoints", type=Path, help="a folder for each epoch's adapter")
    parser.add_argument("--resume", type=Path, help="a checkpoint to take in place of the first stage")
    options = parser.parse_args()
    # Two threads wait for each other whenever anything else runs, and the sums would depend on their number.
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.checkpoints or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        start = options.resume or list(train(STAGES[0], None, folder))[-1]
        costs = train(STAGES[1], start, folder)
        best = min(reversed(costs), key=costs.__getitem__)
        options.output.write_bytes(best.read_bytes())
    print(f"Wrote {best.stem} to {options.output}")


def train(stage: Stage, start: Path | None, folder: Path) -> dict[Path, float]:
    """Train one stage. Return each epoch's checkpoint, with the cost of its mistakes on the held-out pairs."""
    torch.manual_seed(SEED)
    random = Random(SEED if start is None else SEED + 1)
    paths = sorted((HERE / "pairs").glob("*.tsv"))
    files = {path.stem: read_pairs(path) * stage.repeats.get(path.stem, 1) for path in paths}
    pairs = [pair for file in files.values() for pair in file]
    unrelated = near_unrelated_pairs(files)
    tokenizer = AutoTokenizer.from_pretrained(BASE_MODEL, revision=PINNED[BASE_MODEL])
    plan = [batches(epoch_of(pairs, unrelated, random), tokenizer, random) for _ in range(stage.decay_epochs)]
    held_out = batches(read_pairs(HERE / "held-out.tsv"), tokenizer, random)

    model, base = adaptable_model(start)
    trained = [weights for weights in model.parameters() if weights.requires_grad]
    optimizer = torch.optim.AdamW(trained, lr=stage.learning_rate)
    steps = sum(map(len, plan))
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 20, steps)

    costs = {}
    for number, epoch in enumerate(plan[: stage.epochs], 1):
        started = time.monotonic()
        total_loss = 0.0
        model.train()
        for inputs, labels in epoch:
            loss = torch.nn.functional.cross_entropy(model(**inputs).logits, labels)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            total_loss += loss.item()
        path = folder / f"{stage.name}-{number}.safetensors"
        saved = {name: weights * scale for name, weights, scale in adapter_weights(model)}
        adapter.save_adapter(path, saved, base)
        missed, lost = errors(model, held_out)
        # Retiring a true fact is far worse than keeping a stale one.
        costs[path] = missed + 4 * lost
        print(
            f"{path.stem}: loss {total_loss / len(epoch):.3f}, updates missed {missed:.1%}, "
            f"true facts retired {lost:.1%}, {time.monotonic() - started:.0f} s",
            flush=True,
        )
    return costs


def adaptable_model(start: Path | None) -> tuple[Any, str]:
    """The base model with an adapter, new or from a checkpoint, and the base's fingerprint."""
    model = AutoModelForSequenceClassification.from_pretrained(
        BASE_MODEL, revision=PINNED[BASE_MODEL], attention_probs_dropout_prob=0.0
    )
    base = adapter.fingerprint(model)
    skip_unused_positions(model)
    layers = ["query_proj", "key_proj", "value_proj", "dense"]
    get_peft_model(model, LoraConfig(r=RANK, lora_alpha=RANK * SCALE, target_modules=layers))
    model.classifier.requires_grad_(True)
    if start:
        saved = load_file(start)
        for name, weights, scale in adapter_weights(model):
            weights.data.copy_(saved[name].float() / scale)
    return model, base


def batches(pairs: Sequence[Pair], tokenizer: Any, random: Random) -> list[tuple[Any, torch.Tensor]]:
    """Batches of pairs of about one length, so that little is padding, in random order."""
    ordered = sorted(pairs, key=lambda pair: len(tokenizer(pair.older, pair.newer).input_ids) + 3 * random.random())
    result = []
    for start in range(0, len(ordered), BATCH):
        labels, older, newer = map(list, zip(*ordered[start : start + BATCH], strict=True))
        inputs = tokenizer(older, newer, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        result.append((inputs, torch.tensor([LABELS.index(label) for label in labels])))
    random.shuffle(result)
    return result


def errors(model: Any, held_out: Sequence[tuple[Any, torch.Tensor]]) -> tuple[float, float]:
    """The shares of updates that would be missed and of true facts that would be retired."""
    model.eval()
    with torch.no_grad():
        retired = torch.cat([model(**inputs).logits.softmax(-1)[:, 0] > REPLACES_ABOVE for inputs, _ in held_out])
    labels = torch.cat([labels for _, labels in held_out])
    return 1 - retired[labels == 0].float().mean().item(), retired[labels == 2].float().mean().item()


def adapter_weights(model: Any) -> Iterator[tuple[str, torch.Tensor, int]]:
    """Each trained tensor, with its name in the file and the factor that it is stored with."""
    yield "classifier.weight", model.classifier.weight, 1
    yield "classifier.bias", model.classifier.bias, 1
    for name, layer in model.named_modules():
        if hasattr(layer, "lora_A"):
            yield f"{name}.down", layer.lora_A["default"].weight, 1
            yield f"{name}.up", layer.lora_B["default"].weight, SCALE


if __name__ == "__main__":
    main()
