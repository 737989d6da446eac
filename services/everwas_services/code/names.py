"""What a folder's index is called, and which indexes a search from a folder covers."""

from collections.abc import Collection
from pathlib import Path

from everwas_services.code.ignoring import as_text
from everwas_services.remotes import checkout_of


def repository_name(folder: Path) -> str:
    """The folder's name. A part is named from the top, as in `shop/src`, and a linked worktree as in `shop@fix`."""
    checkout = checkout_of(folder)
    if not (checkout and folder.is_relative_to(checkout.root)):
        return _fitted(folder.name)
    top = f"{checkout.main.name}@{checkout.worktree}" if checkout.worktree else checkout.main.name
    return _fitted(Path(top, folder.relative_to(checkout.root)).as_posix())


def without_other_worktrees(names: Collection[str], folder: Path) -> list[str] | None:
    """The indexes to search from a folder, or None for all. A worktree with none of its own uses the main one's."""
    if not (checkout := checkout_of(folder)):
        return None
    main, own = _fitted(checkout.main.name), repository_name(checkout.root)
    tops = {name.partition("/")[0] for name in names}
    family = {top for top in tops if top == main or top.startswith(f"{main}@")}
    others = family - {own if own in tops else main} if tops & {own, main} else set()
    return [name for name in names if name.partition("/")[0] not in others] if others else None


def _fitted(name: str) -> str:
    return as_text(name)[-256:].strip() or "code"
