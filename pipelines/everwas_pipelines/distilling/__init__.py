"""What is worth keeping of a chat, told by rules: fast enough for a request, in English and German."""

from everwas_pipelines.distilling.memories import SUMMARY_TOKENS, Distillate, Learned
from everwas_pipelines.distilling.reading import utterances
from everwas_pipelines.distilling.session import distil
from everwas_pipelines.distilling.summary import summarise

__all__ = ["SUMMARY_TOKENS", "Distillate", "Learned", "distil", "summarise", "utterances"]
