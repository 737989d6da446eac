"""Makes DeBERTa faster on short texts, with the same results."""

from typing import Any


def skip_unused_positions(model: Any) -> None:
    """Every layer projects all 512 relative positions on every call. Give it only those that the batch can reach."""
    for layer in model.deberta.encoder.layer:
        layer.attention.self.register_forward_pre_hook(_narrow, with_kwargs=True)


def _narrow(attention: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    table = kwargs["rel_embeddings"]
    middle = len(table) // 2
    # A distance's bucket is never further from the middle than the distance itself.
    span = attention.pos_ebd_size = min(args[0].shape[1], middle)
    return args, kwargs | {"rel_embeddings": table[middle - span : middle + span]}
