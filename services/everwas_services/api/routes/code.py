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
from everwas_services.api.gate import Caller, NameFilter, Paged, Wired, router

routes = router("code")
admin_routes = router("code (admin)", admin=True)


@routes.post("/code", status_code=202)
def add_code(body: CodeInput, caller: Caller, services: Wired) -> CodeReply:
    """Store, replace or delete a repository's files. They can be searched for once it has none `pending`."""
    return services.code.store(caller, body)


@routes.get("/repositories")
def list_repositories(caller: Caller, services: Wired, paging: Paged, scope: NameFilter = None) -> RepositoryPage:
    return services.code.listed(caller, scope, paging)


@routes.get("/repositories/{id}")
def get_repository(id: str, caller: Caller, services: Wired) -> Repository:
    return services.code.get(caller, id)


@routes.get("/repositories/{id}/files")
def list_repository_files(id: str, caller: Caller, services: Wired, paging: Paged) -> CodeFilePage:
    """Paths and checksums, by which a client finds what has changed."""
    return services.code.files(caller, id, paging)


@routes.delete("/repositories/{id}", status_code=204)
def delete_repository(id: str, caller: Caller, services: Wired) -> None:
    """Remove a repository's index for good."""
    services.code.delete(caller, id)


@admin_routes.put("/folders")
def register_folder(body: FolderInput, services: Wired) -> Folder:
    """Have the service index and watch a folder on its own machine."""
    return services.folders.register(body)


@admin_routes.get("/folders")
def list_folders(services: Wired, paging: Paged) -> FolderPage:
    return services.folders.listed(paging)


@admin_routes.delete("/folders/{id}", status_code=204)
def unregister_folder(id: str, services: Wired) -> None:
    """Stop reading a folder. Its index stays."""
    services.folders.unregister(id)


@admin_routes.post("/reindex")
def reindex(
    services: Wired, folder: Annotated[str | None, Query(min_length=1, max_length=4096)] = None, full: bool = False
) -> ReindexReply:
    """Read a registered folder now, by its path, name or id. With none named, read them all."""
    return services.folders.reindex(folder, full=full)
