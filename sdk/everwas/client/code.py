"""The client's methods for code."""

from collections.abc import Iterable, Mapping

from everwas.client.calls import (
    Call,
    Pages,
    Steps,
    action,
    as_list,
    body,
    body_from,
    fetch_reply,
    listing,
    segment,
    send,
)
from everwas.models.code import (
    CodeFile,
    CodeFileInput,
    CodeFilePage,
    CodeInput,
    CodeOptions,
    CodeReply,
    Folder,
    FolderInput,
    FolderPage,
    Reindexed,
    ReindexReply,
    Repository,
    RepositoryPage,
)

_PARSING_SECONDS = 120
_READING_SECONDS = 1800


class Code:
    @action
    def add_code(
        self,
        repository: str,
        files: Iterable[CodeFileInput | Mapping[str, object]] = (),
        *,
        scope: str | None = None,
        deleted: Iterable[str] = (),
        options: CodeOptions | Mapping[str, object] | None = None,
        full: bool = False,
        complete: bool = False,
    ) -> Steps[CodeReply]:
        """Store, replace or delete up to 1,000 files. They are searchable once the repository has none `pending`."""
        batch = body_from(CodeInput, locals(), deleted=as_list(deleted))
        return fetch_reply(CodeReply, Call("POST", "/v1/code", body=batch, held=_PARSING_SECONDS))

    @listing
    def repositories(self, scope: str | None = None) -> Pages[Repository]:
        """The indexed repositories, each with its status."""
        return Pages(Call("GET", "/v1/repositories", {"scope": scope}), RepositoryPage, lambda page: page.repositories)

    @action
    def repository(self, id: str) -> Steps[Repository]:
        """One repository's status."""
        return fetch_reply(Repository, Call("GET", f"/v1/repositories/{segment(id)}"))

    @listing
    def repository_files(self, id: str) -> Pages[CodeFile]:
        """The files that a repository's index knows of, by path."""
        return Pages(Call("GET", f"/v1/repositories/{segment(id)}/files"), CodeFilePage, lambda page: page.files)

    @action
    def delete_repository(self, id: str) -> Steps[None]:
        """Remove a repository's index for good."""
        yield from send(Call("DELETE", f"/v1/repositories/{segment(id)}", held=_PARSING_SECONDS))

    @action
    def register_folder(
        self,
        path: str,
        *,
        owner: str,
        scope: str,
        name: str | None = None,
        options: CodeOptions | Mapping[str, object] | None = None,
    ) -> Steps[Folder]:
        """Have the service index and watch a folder on its own machine. Needs the admin key."""
        folder = body(FolderInput, path=path, owner=owner, scope=scope, name=name, options=options)
        return fetch_reply(Folder, Call("PUT", "/v1/folders", body=folder, key="admin"))

    @listing
    def folders(self) -> Pages[Folder]:
        """The registered folders. Needs the admin key."""
        return Pages(Call("GET", "/v1/folders", key="admin"), FolderPage, lambda page: page.folders)

    @action
    def unregister_folder(self, id: str) -> Steps[None]:
        """Stop the service reading a folder. Its index stays. Needs the admin key."""
        yield from send(Call("DELETE", f"/v1/folders/{segment(id)}", key="admin"))

    @action
    def reindex(self, folder_or_name: str | None = None, *, full: bool = False) -> Steps[list[Reindexed]]:
        """Have the service read one registered folder now, or all. Needs the admin key."""
        request = {"folder": folder_or_name, "full": full or None}
        call = Call("POST", "/v1/reindex", request, key="admin", held=_READING_SECONDS)
        return (yield from fetch_reply(ReindexReply, call)).folders
