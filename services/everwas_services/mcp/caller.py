"""Who is calling a tool, and which scopes they mean when they name none."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from everwas import AsyncClient, InvalidInput
from everwas.selection import PERSONAL_SCOPE
from everwas_services.code.names import without_other_worktrees

EVERY_SCOPE = "*"

ReadScope = Annotated[str | None, Field(description='Another scope than the default, or "*" for all.')]
WriteScope = Annotated[str | None, Field(description='Another scope than the default. "@me" is the user\'s own.')]
MemoryId = Annotated[str, Field(description="The memory's id.")]


@dataclass(frozen=True)
class Caller:
    client: AsyncClient
    project: str | None = None
    """The scope of the folder being worked in, if there is one."""
    fallback: str | None = PERSONAL_SCOPE
    """Where writes go without a project. If None, they must name a scope."""
    alias: str | None = None
    """Another name that the project's records have been stored under."""
    folder: Path | None = None
    """The project's, if it is on this machine."""

    def reading_one(self, scope: str | None) -> str | None:
        """None is all that the key may read."""
        return None if scope == EVERY_SCOPE else scope or self.project

    def reading(self, scope: str | None) -> list[str] | None:
        """With the personal scope, which the service leaves out if the key may not read it."""
        named = self.reading_one(scope)
        alias = [self.alias] if self.alias and named == self.project else []
        return list(dict.fromkeys([named, PERSONAL_SCOPE, *alias])) if named else None

    async def repositories(self, scope: str | None) -> list[str] | None:
        """The code indexes to search, if not all: other worktrees hold other versions of the project's files."""
        if not self.folder or self.reading_one(scope) != self.project:
            return None
        names = {each.name async for each in self.client.repositories(self.project)}
        return without_other_worktrees(names, self.folder)

    def writing(self, scope: str | None) -> str:
        chosen = scope or self.project or self.fallback
        if chosen is None or chosen == EVERY_SCOPE:
            raise InvalidInput("Name one `scope` to write to. The `overview` tool lists those in use.")
        return chosen
