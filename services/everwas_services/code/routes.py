"""The routes for code repositories and the folders that the service indexes."""

from typing import Annotated

from fastapi import Query

from everwas.models.code import (
    CodeFilePage,
    CodeInput,
    CodeReply,
    Folder,
    FolderInput,
    FolderPage,
    ReindexReply,
    Repository,
    RepositoryPage,
)
from everwas_services.access.gate import Caller, NameFilter, Paged, part, router
from everwas_services.code.folders import Folders
from everwas_services.code.service import CodeService

_CodeIndex = Annotated[CodeService, part(CodeService)]
_Folders = Annotated[Folders, part(Folders)]

routes = router("code")
admin_routes = router("code (admin)", admin=True)


@routes.post("/code", status_code=202)
def add_code(body: CodeInput, caller: Caller, index: _CodeIndex) -> CodeReply:
    """Store, replace or delete a repository's files. They can be searched for once it has none `pending`."""
    return index.store(caller, body)


@routes.get("/repositories")
def list_repositories(caller: Caller, index: _CodeIndex, paging: Paged, scope: NameFilter = None) -> RepositoryPage:
    return index.listed(caller, scope, paging)


@routes.get("/repositories/{id}")
def get_repository(id: str, caller: Caller, index: _CodeIndex) -> Repository:
    return index.get(caller, id)


@routes.get("/repositories/{id}/files")
def list_repository_files(id: str, caller: Caller, index: _CodeIndex, paging: Paged) -> CodeFilePage:
    """Paths and checksums, by which a client finds what has changed."""
    return index.files(caller, id, paging)


@routes.delete("/repositories/{id}", status_code=204)
def delete_repository(id: str, caller: Caller, index: _CodeIndex) -> None:
    """Remove a repository's index for good."""
    index.delete(caller, id)


@admin_routes.put("/folders")
def register_folder(body: FolderInput, folders: _Folders) -> Folder:
    """Have the service index and watch a folder on its own machine."""
    return folders.register(body)


@admin_routes.get("/folders")
def list_folders(folders: _Folders, paging: Paged) -> FolderPage:
    return folders.listed(paging)


@admin_routes.delete("/folders/{id}", status_code=204)
def unregister_folder(id: str, folders: _Folders) -> None:
    """Stop reading a folder. Its index stays."""
    folders.unregister(id)


@admin_routes.post("/reindex")
def reindex(
    folders: _Folders, folder: Annotated[str | None, Query(min_length=1, max_length=4096)] = None, full: bool = False
) -> ReindexReply:
    """Read a registered folder now, by its path, name or id. With none named, read them all."""
    return folders.reindex(folder, full=full)
