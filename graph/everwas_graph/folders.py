"""The folders that the operator has registered. They span owners, so no tenant's route is given this handle."""

from everwas.models.code import Folder
from everwas.selection import Access
from everwas_graph.database import Database
from everwas_graph.handles import Tenant

PUT = "MERGE (f:Folder {id: $id}) SET f = $fields"
ALL = "MATCH (f:Folder) WHERE f.id IS NOT NULL RETURN properties(f) AS folder ORDER BY f.id"
DELETE = "MATCH (f:Folder {id: $id}) DELETE f RETURN 1"


class Registry:
    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, folder: Folder) -> None:
        self._database.write(PUT, {"id": folder.id, "fields": folder.model_dump(exclude_none=True)})

    def all(self) -> list[Folder]:
        return [Folder(**row["folder"]) for row in self._database.read(ALL)]

    def delete(self, id: str) -> bool:
        return bool(self._database.write(DELETE, {"id": id}))

    def scope_named(self, owner: str, name: str) -> str:
        """The scope that the owner's keys mean by this name."""
        return Tenant(self._database, Access(owner, "everwas")).scope_named(name)

    def tenant(self, folder: Folder) -> Tenant:
        """A handle that reaches only the folder's own scope."""
        return Tenant(self._database, Access(folder.owner, "everwas", (folder.scope,)))
