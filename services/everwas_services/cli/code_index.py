"""The former names of what is now in `code`, until the tests that use them have moved."""

from everwas_services.cli.code import describe_repository as describe
from everwas_services.cli.code import index_folder as send
from everwas_services.cli.code import index_request as request

__all__ = ["describe", "request", "send"]
