"""Planning and making the changes to a client's files, and taking them back."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from everwas.errors import Unavailable
from everwas.selection import digest
from everwas.user_files import state_folder
from everwas_services.setup import files
from everwas_services.setup.clients import Target
from everwas_services.setup.launch import Launch


class Receipt(BaseModel):
    """What an undo needs to know of one file. It may hold the user's secrets, so it is private."""

    original: str | None
    """The file without Everwas, or None if there was none."""
    written: str
    """A digest of the file as Everwas left it."""
    folders: list[Path]
    """The folders that were made for it, the innermost first."""


@dataclass(frozen=True)
class Change:
    target: Target
    before: str | None
    after: str | None
    edits: list[str]
    receipt: Receipt | None
    undoing: bool = False

    @property
    def needed(self) -> bool:
        return self.before != self.after

    def summary(self, *, done: bool) -> str:
        what, path = self.target.entry.what, self.target.path
        if not self.needed:
            return f"nothing to remove from {path}" if self.undoing else f"{what} already in {path}"
        if self.undoing:
            return f"{'undid' if done else 'would undo'} its changes to {path}"
        return f"{'wrote' if done else 'would write'} the {what} to {path}"


def plan(target: Target, launch: Launch) -> Change:
    before = files.read(target.path)
    document = target.document(before)
    target.entry.add(document, launch)
    if earlier := _receipt(target.path):
        original, folders = plan_undo(target).after, earlier.folders
    else:
        original, folders = before, [each for each in files.real(target.path).parents if not each.exists()]
    receipt = Receipt(original=original, written=digest(document.text), folders=folders)
    return Change(target, before, document.text, document.edits, receipt)


def plan_undo(target: Target) -> Change:
    """Without a receipt, as for files from another machine, all that runs Everwas is removed."""
    before, receipt = files.read(target.path), _receipt(target.path)
    document = target.document(before)
    target.entry.remove(document, target.document(receipt.original if receipt else None))
    after = None if before is None else document.text
    if receipt and before is not None and digest(before) == receipt.written:
        after = receipt.original
    elif receipt and receipt.original is None and document.edits and document.text.strip() in ("", "{}"):
        after = None
    return Change(target, before, after, document.edits, receipt, undoing=True)


def apply(changes: list[Change], *, private: bool = True) -> None:
    """`private` decides the mode of a file that is new."""
    for change in changes:
        if change.needed:
            files.require_writable(change.target.path)
    for change in changes:
        _apply(change, private)


def _apply(change: Change, private: bool) -> None:
    path, receipt = change.target.path, change.receipt
    if change.needed:
        if receipt and not change.undoing:
            files.write(_receipt_path(path), receipt.model_dump_json())
        # Claude Code rewrites its file as it runs.
        if files.read(path) != change.before:
            raise Unavailable(f"Another program has just changed {path}. Try again.")
        if change.after is None:
            files.remove(files.real(path))
        else:
            files.write(path, change.after, mode=0o600 if private else 0o644)
    if receipt and change.undoing:
        files.remove(_receipt_path(path))
        with suppress(OSError):
            for folder in receipt.folders:
                folder.rmdir()


def _receipt_path(path: Path) -> Path:
    return state_folder() / "connected" / f"{digest(str(files.real(path)))}.json"


def _receipt(path: Path) -> Receipt | None:
    try:
        return Receipt.model_validate_json(_receipt_path(path).read_bytes())
    except (OSError, ValidationError):
        return None
