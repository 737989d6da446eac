"""Writes checkpoints' summaries with the plug-in, else the LLM, else the rules, which also stand in for both."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from everwas.errors import EverwasError, InvalidInput
from everwas.protocols import Summariser, TokenCounter, Turn
from everwas_pipelines import distilling
from everwas_pipelines.chat import Count
from everwas_pipelines.llm.calls import Count as Usage
from everwas_pipelines.llm.prompts import well_formed
from everwas_pipelines.llm.tasks import Llm
from everwas_pipelines.redaction import redact
from everwas_pipelines.tokens import estimate_tokens
from everwas_services.telemetry.logs import loggable
from everwas_services.work.workers import cause_of

log = logging.getLogger(__name__)


def counting(counter: TokenCounter | None) -> Count:
    if counter is None:
        return estimate_tokens

    def count(text: str) -> int:
        try:
            return max(0, int(counter.count(text)))
        except Exception as error:
            raise InvalidInput(f"EVERWAS_TOKEN_COUNTER failed. {cause_of(error)}") from error

    return count


@dataclass
class Summarising:
    """One compaction's summariser."""

    count: Count
    plugin: Summariser | None = None
    llm: Llm | None = None
    usage: Usage = lambda sent, received: None
    by: Literal["rules", "llm", "plugin"] = "rules"
    fault: str | None = None
    """Why the rules stood in."""

    def __call__(self, previous: str | None, turns: Sequence[Turn], max_tokens: int) -> str:
        if not self.fault:
            try:
                if (summary := self._by_model(previous, turns, max_tokens)) is not None:
                    return redact(well_formed(summary))[0]
            except Exception as error:
                self.fault = f"The summariser failed, so rules wrote the summary. {cause_of(error)}"
                log.warning("The summariser failed, so rules wrote a summary. %s", loggable(error))
        self.by = "rules"
        return distilling.summarise(previous, turns, max_tokens, self.count)

    def _by_model(self, previous: str | None, turns: Sequence[Turn], max_tokens: int) -> str | None:
        if self.plugin:
            self.by, summary = "plugin", self.plugin.summarise(previous, turns, max_tokens)
            if not (isinstance(summary, str) and summary.strip()):
                raise EverwasError("It returned no text.")
            return summary
        if self.llm:
            self.by = "llm"
            return self.llm.summarise(previous, turns, max_tokens, self.usage)
        return None
