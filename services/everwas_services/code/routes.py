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

_CodeService = Annotated[CodeService, part(CodeService)]
_Folders = Annotated[Folders, part(Folders)]

routes = router("code")
admin_routes = router("code (admin)", admin=True)


@routes.post("/code", status_code=202)
def add_code(body: CodeInput, caller: Caller, service: _CodeService) -> CodeReply:
    """Store, replace or delete up to 1,000 of a repository's files, each atomically.

    They can be searched for once it has none `pending`.
    """
    return service.store(caller, body)


@routes.get("/repositories")
def list_repositories(caller: Caller, service: _CodeService, paging: Paged, scope: NameFilter = None) -> RepositoryPage:
    """List the repositories, each with its counts and how stale it is."""
    return service.list_repositories(caller, scope, paging)


@routes.get("/repositories/{id}")
def get_repository(id: str, caller: Caller, service: _CodeService) -> Repository:
    """Read a repository's options, its counts and how stale it is."""
    return service.get(caller, id)


@routes.get("/repositories/{id}/files")
def list_repository_files(id: str, caller: Caller, service: _CodeService, paging: Paged) -> CodeFilePage:
    """List a repository's paths and checksums, by which a client finds what has changed."""
    return service.files(caller, id, paging)


@routes.delete("/repositories/{id}", status_code=204)
def delete_repository(id: str, caller: Caller, service: _CodeService) -> None:
    """Remove a repository's index for good."""
    service.delete(caller, id)


@admin_routes.put("/folders")
def register_folder(body: FolderInput, folders: _Folders) -> Folder:
    """Have the service index and watch a folder on its own machine."""
    return folders.register(body)


@admin_routes.get("/folders")
def list_folders(folders: _Folders, paging: Paged) -> FolderPage:
    """List the folders that the service indexes."""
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
