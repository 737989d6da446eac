"""What is worth keeping of a chat, told by rules: fast enough for a request, in English and German."""

from everwas_pipelines.distilling.memories import Distillate, Learned
from everwas_pipelines.distilling.session import distil
from everwas_pipelines.distilling.summary import summarise

__all__ = ["Distillate", "Learned", "distil", "summarise"]
