"""Claude Code's memory files, kept as documents, so that an edit replaces what the file said before."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from everwas import DocumentInput, DocumentSummary
from everwas.errors import InvalidInput
from everwas.selection import PERSONAL_SCOPE, digest
from everwas_pipelines.readers.files import read_file
from everwas_services.agents import claude_code
from everwas_services.agents.history import HistorySearch
from everwas_services.agents.learning.state import LearningRun

_COLLECTION = "claude-code"
_SHARED_FILE = "CLAUDE.md"
_LOCAL_FILE = "CLAUDE.local.md"
_IMPORT = re.compile(r"(?<!\S)@(\S+\.md)\b")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_IMPORT_DEPTH = 4


@dataclass(frozen=True)
class _MemoryFile:
    path: Path
    scope: str
    root: Path
    """It may import files under this folder only."""
    project: str | None = None
    """Set if it is checked in, and so is the same document in every clone."""

    @property
    def name(self) -> str:
        return f"{self.project}/{self.path.relative_to(self.root).as_posix()}" if self.project else self.path.as_posix()


def learn(run: LearningRun, search: HistorySearch, folders: Mapping[str, Path]) -> None:
    """Bring the documents in step with the files. `folders` has each transcript's working folder, by its path."""
    finder = _Finder(run, search, folders)
    # Of a file that several clones have, the one that changed last counts.
    newest: dict[str, dict[str, DocumentInput]] = {}
    for found in finder.files():
        with run.report.attempt(found.path):
            for file, document in _read_with_imports(found):
                documents = newest.setdefault(file.scope, {})
                rival = documents.setdefault(file.name, document)
                if (document.occurred_at or run.now) > (rival.occurred_at or run.now):
                    documents[file.name] = document
    for scope in sorted(finder.scopes):
        with run.report.attempt(f"the memory files for {scope}"):
            _sync(run, scope, newest.get(scope, {}))


class _Finder:
    """Finds the memory files, and notes the scopes that it has looked in."""

    def __init__(self, run: LearningRun, search: HistorySearch, folders: Mapping[str, Path]) -> None:
        self.scopes: set[str] = set()
        self._search = search
        self._run = run
        self._folders = folders

    def files(self) -> Iterator[_MemoryFile]:
        path = self._run.path
        if path is None or claude_code.is_home(path):
            yield from self._in_claude_folder(path or claude_code.home())
        else:
            for file in self._search.files_under(path):
                if file.suffix == ".md" and (file == path or _is_instructions(file) or _is_auto_memory(file)):
                    yield from self._auto_memory(file) if _is_auto_memory(file) else self._in_project(file)
        if path is None:
            for folder in {*self._folders.values(), Path.cwd()}:
                yield from self._loaded_in(folder)

    def _in_claude_folder(self, root: Path) -> Iterator[_MemoryFile]:
        scope = self._run.scope or PERSONAL_SCOPE
        for file in (root / _SHARED_FILE, *sorted(root.glob("rules/**/*.md"))):
            if file.is_file():
                self.scopes.add(scope)
                yield _MemoryFile(file, scope, root)
        for file in sorted(root.glob("projects/*/memory/**/*.md")):
            yield from self._auto_memory(file)

    def _loaded_in(self, folder: Path) -> Iterator[_MemoryFile]:
        """Yield the files that a session in this folder loads, up to the root of its repository."""
        scope = self._run.scope_for(folder) if folder.is_absolute() and folder.is_dir() else None
        if not scope:
            return
        self.scopes.add(scope)
        root = self._run.workspace(folder).root
        folder = folder.resolve()
        for place in (folder, *(parent for parent in folder.parents if parent.is_relative_to(root))):
            files = [place / _SHARED_FILE, place / _LOCAL_FILE]
            if place / ".claude" != claude_code.home().resolve():
                files += [place / ".claude" / _SHARED_FILE, *sorted(place.glob(".claude/rules/**/*.md"))]
            for file in filter(Path.is_file, files):
                yield from self._in_project(file)

    def _in_project(self, file: Path) -> Iterator[_MemoryFile]:
        folder = file.parent
        if _is_rule(file) or folder.name == ".claude":
            folder = next(parent.parent for parent in file.parents if parent.name == ".claude")
        if scope := self._scope(folder):
            found = self._run.workspace(folder)
            shared = found.in_repository and file.name != _LOCAL_FILE and file.is_relative_to(found.root)
            yield _MemoryFile(file, scope, found.root, (found.scope or found.root.name) if shared else None)

    def _auto_memory(self, file: Path) -> Iterator[_MemoryFile]:
        project = next(parent.parent for parent in file.parents if parent.name == "memory")
        worked_in = (folder for place, folder in self._folders.items() if Path(place).parent == project)
        folder = next(worked_in, None) or _folder_named(project.name, Path(file.anchor))
        if folder is None and not self._run.scope:
            self._run.report.counts.skipped["memory files of an unknown project (give --scope)"] += 1
        elif scope := self._scope(folder or project):
            yield _MemoryFile(file, scope, project / "memory")

    def _scope(self, folder: Path) -> str | None:
        if scope := self._run.scope_for(folder):
            self.scopes.add(scope)
        else:
            self._run.report.counts.skipped["opted out"] += 1
        return scope


def _folder_named(name: str, start: Path) -> Path | None:
    """Find the folder whose path Claude Code spells like this. The spelling is lossy, so the disk has to tell."""
    spelling = re.sub(r"[^a-zA-Z0-9]", "-", str(start))
    if spelling == name:
        return start
    if not name.startswith(spelling):
        return None
    try:
        return next(filter(None, (_folder_named(name, child) for child in sorted(start.iterdir()))), None)
    except OSError:
        return None


def _is_rule(file: Path) -> bool:
    return any(folder.name == "rules" and folder.parent.name == ".claude" for folder in file.parents)


def _is_instructions(file: Path) -> bool:
    return file.name in (_SHARED_FILE, _LOCAL_FILE) or _is_rule(file)


def _is_auto_memory(file: Path) -> bool:
    """Return whether it is among the notes that Claude Code keeps by itself for a project."""
    projects = (folder.parent for folder in file.parents if folder.name == "memory")
    if any(project.parent.name == "projects" and project.name.startswith("-") for project in projects):
        return True
    return file.parent.name == "memory" and (file.parent / "MEMORY.md").is_file()


def _read_with_imports(file: _MemoryFile, depth: int = 0) -> Iterator[tuple[_MemoryFile, DocumentInput]]:
    # A cloned repository must not be able to have its reader's other files sent, by a link or an import.
    target = file.path.resolve()
    if target.suffix != ".md" or (file.project and not target.is_relative_to(file.root)):
        raise InvalidInput("it links to a file that is not Markdown, or is outside its repository")
    (document,) = (result for result in read_file(file.path, file.name) if isinstance(result, DocumentInput))
    fields = {"origin": file.path.as_posix(), "checksum": digest(document.text), "occurred_at": _changed_at(file.path)}
    if document.text.strip():
        yield file, document.model_copy(update=fields)
    for name in dict.fromkeys(_IMPORT.findall(_CODE.sub("", document.text)) if depth < _IMPORT_DEPTH else []):
        imported = (file.path.parent / name).resolve()
        if imported != target and imported.is_relative_to(file.root) and imported.is_file():
            yield from _read_with_imports(replace(file, path=imported), depth + 1)


def _sync(run: LearningRun, scope: str, documents: Mapping[str, DocumentInput]) -> None:
    client = run.client
    counts = run.report.counts
    stored = (
        {summary.source_id: summary for summary in client.documents(scope=scope, collection=_COLLECTION)}
        if client
        else {}
    )
    for name, document in documents.items():
        run.report.scopes.add(scope)
        fingerprint = digest(scope, name, document.checksum)
        if run.too_old(document.occurred_at or run.now):
            counts.skipped["older than --since"] += 1
        elif name in stored and stored[name].checksum == document.checksum:
            counts.unchanged["memory file"] += 1
        elif name not in stored and fingerprint in run.state.taught:
            counts.skipped["memory files whose document you deleted"] += 1
        elif client is None:
            run.report.would_send("memory file", scope, document.origin or name)
        else:
            reply = client.add_documents([document], scope=scope, collection=_COLLECTION)
            outcomes = {"created": counts.added, "updated": counts.updated, "unchanged": counts.unchanged}
            outcomes[reply.documents[0].outcome]["memory file"] += 1
            run.report.redacted.update(reply.redacted)
            run.state.taught.add(fingerprint)
    for name in stored.keys() - documents.keys():
        if client and _is_gone(stored[name]):
            client.delete_document(stored[name].id)
            run.state.taught.discard(digest(scope, name, stored[name].checksum))
            counts.removed["memory file"] += 1


def _is_gone(document: DocumentSummary) -> bool:
    """Return whether its file was deleted or emptied. If its folder is missing too, it may be another machine's."""
    path = Path(document.origin or "")
    return path.is_absolute() and path.parent.is_dir() and not (path.exists() and path.stat().st_size)


def _changed_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)
