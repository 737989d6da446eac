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
from everwas_services.agents.learning.state import Job
from everwas_services.agents.learning.transcripts import claude_folder, files_under, is_claude_folder

COLLECTION = "claude-code"

_SHARED, _LOCAL = "CLAUDE.md", "CLAUDE.local.md"
_IMPORT = re.compile(r"(?<!\S)@(\S+\.md)\b")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_IMPORT_DEPTH = 4


@dataclass(frozen=True)
class _File:
    path: Path
    scope: str
    root: Path
    """It may import files under this folder only."""
    project: str | None = None
    """Set if it is checked in, and so is the same document in every clone."""

    @property
    def name(self) -> str:
        return f"{self.project}/{self.path.relative_to(self.root).as_posix()}" if self.project else self.path.as_posix()


def learn(job: Job, folders: Mapping[str, Path]) -> None:
    """`folders` has the working folder of each transcript that was met, by the transcript's path."""
    finder, newest = _Finder(job, folders), dict[tuple[str, str], tuple[_File, DocumentInput]]()
    for file in finder.files():
        with job.tally.attempt(file.path):
            for each, document in _with_imports(file):
                rival = newest.setdefault((each.scope, each.name), (each, document))
                if _changed_at(each.path) > _changed_at(rival[0].path):
                    newest[each.scope, each.name] = each, document
    for scope in sorted(finder.scopes):
        with job.tally.attempt(f"the memory files for {scope}"):
            _sync(job, scope, {name: document for (its, name), (_, document) in newest.items() if its == scope})


class _Finder:
    def __init__(self, job: Job, folders: Mapping[str, Path]) -> None:
        self.scopes: set[str] = set()
        self._job, self._folders = job, folders

    def files(self) -> Iterator[_File]:
        path = self._job.path
        if path is None or is_claude_folder(path):
            yield from self._in_claude_folder(path or claude_folder())
        else:
            for file in files_under(self._job, path):
                if file.suffix == ".md" and (file == path or _is_instructions(file) or _is_auto_memory(file)):
                    yield from self._auto_memory(file) if _is_auto_memory(file) else self._in_project(file)
        if path is None:
            for folder in {*self._folders.values(), Path.cwd()}:
                yield from self._loaded_in(folder)

    def _in_claude_folder(self, root: Path) -> Iterator[_File]:
        scope = self._job.scope or PERSONAL_SCOPE
        for file in (root / _SHARED, *sorted(root.glob("rules/**/*.md"))):
            if file.is_file():
                self.scopes.add(scope)
                yield _File(file, scope, root)
        for file in sorted(root.glob("projects/*/memory/**/*.md")):
            yield from self._auto_memory(file)

    def _loaded_in(self, folder: Path) -> Iterator[_File]:
        """The files that a session in this folder loads, up to the root of its repository."""
        if not (folder.is_absolute() and folder.is_dir() and (scope := self._job.scope_for(folder))):
            return
        self.scopes.add(scope)
        root, folder = self._job.workspace(folder).root, folder.resolve()
        for each in (folder, *(parent for parent in folder.parents if parent.is_relative_to(root))):
            files = [each / _SHARED, each / _LOCAL]
            if each / ".claude" != claude_folder().resolve():
                files += [each / ".claude" / _SHARED, *sorted(each.glob(".claude/rules/**/*.md"))]
            for file in filter(Path.is_file, files):
                yield from self._in_project(file)

    def _in_project(self, file: Path) -> Iterator[_File]:
        folder = next((each.parent for each in file.parents if each.name == ".claude"), file.parent)
        folder = folder if _is_rule(file) or file.parent.name == ".claude" else file.parent
        if scope := self._scope(folder):
            found = self._job.workspace(folder)
            shared = found.in_repository and file.name != _LOCAL and file.is_relative_to(found.root)
            yield _File(file, scope, found.root, (found.scope or found.root.name) if shared else None)

    def _auto_memory(self, file: Path) -> Iterator[_File]:
        project = next(each.parent for each in file.parents if each.name == "memory")
        worked_in = (folder for place, folder in self._folders.items() if Path(place).parent == project)
        folder = next(worked_in, None) or folder_named(project.name, Path(file.anchor))
        if folder is None and not self._job.scope:
            self._job.tally.counts.skipped["memory files of an unknown project (give --scope)"] += 1
        elif scope := self._scope(folder or project):
            yield _File(file, scope, project / "memory")

    def _scope(self, folder: Path) -> str | None:
        if scope := self._job.scope_for(folder):
            self.scopes.add(scope)
        else:
            self._job.tally.counts.skipped["opted out"] += 1
        return scope


def folder_named(name: str, start: Path) -> Path | None:
    """The folder whose path Claude Code spells like this. The spelling is lossy, so the disk has to tell."""
    spelt = re.sub(r"[^a-zA-Z0-9]", "-", str(start))
    if spelt == name:
        return start
    if not name.startswith(spelt):
        return None
    try:
        return next((found for each in sorted(start.iterdir()) if (found := folder_named(name, each))), None)
    except OSError:
        return None


def _is_rule(file: Path) -> bool:
    return any(each.name == "rules" and each.parent.name == ".claude" for each in file.parents)


def _is_instructions(file: Path) -> bool:
    return file.name in (_SHARED, _LOCAL) or _is_rule(file)


def _is_auto_memory(file: Path) -> bool:
    folders = (each for each in file.parents if each.name == "memory")
    return any(each.parent.parent.name == "projects" and each.parent.name.startswith("-") for each in folders) or (
        file.parent.name == "memory" and (file.parent / "MEMORY.md").is_file()
    )


def _with_imports(file: _File, depth: int = 0) -> Iterator[tuple[_File, DocumentInput]]:
    # A cloned repository must not be able to have its reader's other files sent, by a link or an import.
    target = file.path.resolve()
    if target.suffix != ".md" or (file.project and not target.is_relative_to(file.root)):
        raise InvalidInput("it links to a file that is not Markdown, or is outside its repository")
    (document,) = (each for each in read_file(file.path, file.name) if isinstance(each, DocumentInput))
    marks = {"origin": file.path.as_posix(), "checksum": digest(document.text), "occurred_at": _changed_at(file.path)}
    if document.text.strip():
        yield file, document.model_copy(update=marks)
    for name in dict.fromkeys(_IMPORT.findall(_CODE.sub("", document.text)) if depth < _IMPORT_DEPTH else []):
        imported = (file.path.parent / name).resolve()
        if imported != target and imported.is_relative_to(file.root) and imported.is_file():
            yield from _with_imports(replace(file, path=imported), depth + 1)


def _sync(job: Job, scope: str, documents: Mapping[str, DocumentInput]) -> None:
    client, counts = job.client, job.tally.counts
    held = {each.source_id: each for each in client.documents(scope=scope, collection=COLLECTION)} if client else {}
    for name, document in documents.items():
        job.tally.scopes.add(scope)
        mark = digest(scope, name, document.checksum)
        if job.too_old(document.occurred_at or job.now):
            counts.skipped["older than --since"] += 1
        elif name in held and held[name].checksum == document.checksum:
            counts.unchanged["memory file"] += 1
        elif name not in held and mark in job.state.taught:
            counts.skipped["memory files whose document you deleted"] += 1
        elif client is None:
            job.tally.would_send("memory file", scope, document.origin or name)
        else:
            reply = client.add_documents([document], scope=scope, collection=COLLECTION)
            outcomes = {"created": counts.added, "updated": counts.updated, "unchanged": counts.unchanged}
            outcomes[reply.documents[0].outcome]["memory file"] += 1
            job.tally.redacted.update(reply.redacted)
            job.state.taught.add(mark)
    for name in held.keys() - documents.keys():
        if client and _withdrawn(held[name]):
            client.delete_document(held[name].id)
            job.state.taught.discard(digest(scope, name, held[name].checksum))
            counts.removed["memory file"] += 1


def _withdrawn(document: DocumentSummary) -> bool:
    """Deleted or emptied. If its folder is missing too, it may be another machine's file."""
    path = Path(document.origin or "")
    return path.is_absolute() and path.parent.is_dir() and not (path.exists() and path.stat().st_size)


def _changed_at(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)
