"""The language models in use."""

from dataclasses import dataclass

from everwas_pipelines.llm.tasks import Llm
from everwas_services.models import llms
from everwas_services.settings import Settings


@dataclass
class Lineup:
    """Take a model once for each piece of work, since the admin may change it at any time."""

    llm: Llm | None
    categoriser: Llm | None
    extracts: bool
    settles: bool

    @classmethod
    def of(cls, settings: Settings) -> "Lineup":
        return cls(llms.llm(settings), llms.categoriser(settings), settings.llm_extracts, settings.llm_settles)

    @property
    def enriching(self) -> bool:
        return bool(self.llm and self.extracts)

    @property
    def settling(self) -> bool:
        return bool(self.llm and self.settles)
