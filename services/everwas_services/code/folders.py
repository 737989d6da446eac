"""The folders that the service indexes by itself. It reads no others, whatever a request names."""

import logging
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from everwas.errors import InvalidInput, NotFound, Unavailable
from everwas.models.code import CodeFile, CodeInput, Folder, FolderInput, FolderPage, Reindexed, ReindexReply
from everwas.selection import PERSONAL_SCOPE, digest
from everwas_graph.code import FolderStore
from everwas_graph.handles import Tenant
from everwas_services.code.files import existing_folder, repository_name
from everwas_services.code.service import CodeService, repository_id
from everwas_services.code.sync import SyncResult, sync, watch_folder
from everwas_services.jobs.workers import describe_failure
from everwas_services.paging import Paging

log = logging.getLogger(__name__)


@dataclass
class _FolderState:
    """One folder's watcher, and the error of its last reading."""

    reading: threading.Lock = field(default_factory=threading.Lock)
    stop: threading.Event = field(default_factory=threading.Event)
    watcher: threading.Thread | None = None
    error: str | None = None


class Folders:
    """Registers folders, and keeps their indexes up to date with a watching thread for each."""

    def __init__(self, registry: FolderStore, index: CodeService, *, data: Path, watch: bool) -> None:
        """`data` is the service's own folder, which holds its keys and is never read."""
        self._registry = registry
        self._index = index
        self._data = data
        self._watch = watch
        self._states: dict[str, _FolderState] = {}
        self._changing = threading.Lock()

    def resume(self) -> None:
        """Start on those of the registered folders that are not being read."""
        with self._changing:
            for folder in self._registry.all():
                if not self._state(folder).watcher:
                    self._start(folder)

    def register(self, request: FolderInput) -> Folder:
        """Start to index a folder. Registering a name again replaces its folder and options."""
        root = self._checked_root(request)
        name = request.name or repository_name(root)
        scope = self._registry.scope_named(request.owner, request.scope)
        id = digest("folder", request.owner, scope, name)
        folder = Folder(id=id, path=str(root), owner=request.owner, scope=scope, name=name)
        start = CodeInput(scope=folder.scope, repository=name, options=request.options)
        with self._changing:
            self._index.store(self._registry.tenant(folder), start)
            self._registry.put(folder)
            self._stop(folder)
            self._start(folder)
        return folder

    def unregister(self, id: str) -> None:
        """Stop watching a folder. Its index stays."""
        with self._changing:
            folder = next((each for each in self._registry.all() if each.id == id), None)
            if folder is None:
                raise NotFound("There is no registered folder with this id. List them with `everwas code folders`.")
            self._registry.delete(id)
            self._stop(folder)

    def listed(self, paging: Paging) -> FolderPage:
        """The registered folders, each with the error of its last reading."""

        def fetch(after: list[str] | None, limit: int) -> list[Folder]:
            return [each for each in self._registry.all() if [each.id] > (after or [])][:limit]

        folders, cursor = paging.page(fetch, lambda folder: [folder.id])
        with_errors = [each.model_copy(update={"error": self._state(each).error}) for each in folders]
        return FolderPage(folders=with_errors, next_cursor=cursor)

    def reindex(self, name_or_path: str | None, *, full: bool) -> ReindexReply:
        """Read one folder now, or all. `name_or_path` is compared with what was registered, and never opened."""
        folders = [each for each in self._registry.all() if not name_or_path or each.is_called(name_or_path)]
        if name_or_path and not folders:
            raise NotFound(
                "No registered folder has this path or name, and the service reads no others. "
                "Register it with `everwas code register`, or send it with `everwas code index`."
            )
        return ReindexReply(folders=[self._index_folder(folder, self._state(folder), full=full) for folder in folders])

    def owned(self, tenant: Tenant, name_or_path: str) -> Folder:
        """The registered folder that this key may use. `name_or_path` is only compared, and never opened."""
        for folder in self._registry.all():
            may_use = folder.owner == tenant.access.owner and tenant.access.may_use(folder.scope)
            if may_use and folder.is_called(name_or_path):
                return folder
        raise NotFound(
            "This key has no registered folder of this name or path, and the service reads no others. "
            "The operator can register it with `everwas code register`."
        )

    def close(self) -> None:
        """Stop the watchers."""
        states = list(self._states.values())
        for state in states:
            state.stop.set()
        for state in states:
            if state.watcher:
                state.watcher.join(2)

    def _checked_root(self, request: FolderInput) -> Path:
        if not Path(request.path).is_absolute():
            raise InvalidInput("path: give the folder's absolute path on the service's machine.")
        if request.scope == PERSONAL_SCOPE:
            raise InvalidInput(f"scope: {PERSONAL_SCOPE} depends on a key. Give the scope's full name.")
        root = existing_folder(request.path)
        if root.is_relative_to(self._data) or not str(root).isprintable():
            raise InvalidInput("path: the service does not index its own data, or a path that is not plain text.")
        return root

    def _state(self, folder: Folder) -> _FolderState:
        return self._states.setdefault(folder.id, _FolderState())

    def _start(self, folder: Folder) -> None:
        state = self._state(folder)

        def sync_once() -> bool:
            self._index_folder(folder, state, full=False)
            return _watch_key(folder) in self._index.watched

        if self._watch:
            work = partial(watch_folder, Path(folder.path), sync_once, state.stop, self._data)
            state.watcher = threading.Thread(target=work, name="code-watch", daemon=True)
            state.watcher.start()

    def _stop(self, folder: Folder) -> None:
        if state := self._states.pop(folder.id, None):
            state.stop.set()
            with state.reading:
                self._index.watched.discard(_watch_key(folder))

    def _index_folder(self, folder: Folder, state: _FolderState, *, full: bool) -> Reindexed:
        with state.reading:
            try:
                result = self._sync(folder, state, full)
            except Exception as error:
                cause = describe_failure(error)
                if cause != state.error and not state.stop.is_set():
                    log.warning("Could not index %s. %s", folder.path, cause)
                state.error = cause
                self._index.watched.discard(_watch_key(folder))
                return Reindexed(**folder.model_dump() | {"error": cause})
            failures = [f"{path}: {cause}" for path, cause in result.failures.items()]
            state.error = "; ".join(failures[:5]) or None
            if state.watcher:
                self._index.watched.add(_watch_key(folder))
            return Reindexed(**folder.model_dump() | {"error": state.error} | dict(result.files))

    def _sync(self, folder: Folder, state: _FolderState, full: bool) -> SyncResult:
        def unless_stopped(*_: int) -> None:
            if state.stop.is_set():
                raise Unavailable("The folder is no longer being read.")

        unless_stopped()
        root = root_of(folder)
        tenant = self._registry.tenant(folder)
        request = CodeInput(scope=folder.scope, repository=folder.name, full=full)
        store = partial(self._index.store, tenant)
        return sync(root, request, store, partial(self._files, tenant), unless_stopped, self._data)

    def _files(self, tenant: Tenant, id: str) -> Iterator[CodeFile]:
        yield from self._index.files(tenant, id, Paging(limit=2**30)).files


def root_of(folder: Folder) -> Path:
    """The registered folder's path. Raises `InvalidInput` if it is gone, or now leads somewhere else."""
    root = existing_folder(folder.path)
    if root != Path(folder.path):
        raise InvalidInput(f"{folder.path} has become a link to somewhere else. Register it again.")
    return root


def _watch_key(folder: Folder) -> tuple[str, str]:
    return folder.owner, repository_id(folder.scope, folder.name)
