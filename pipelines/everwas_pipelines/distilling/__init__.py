"""What is worth keeping of a chat: its summary, handoff and open items, in the words of the reader's claims."""

from everwas_pipelines.distilling.reading import utterances
from everwas_pipelines.distilling.summary import SUMMARY_TOKENS, Distillate, Learned, distil, still_said, summarise

__all__ = ["SUMMARY_TOKENS", "Distillate", "Learned", "distil", "still_said", "summarise", "utterances"]
