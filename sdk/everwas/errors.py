"""One family of errors. Each message names the cause and, where there is one, the remedy."""


class EverwasError(Exception):
    """The root of everything that Everwas raises on purpose."""


class InvalidInput(EverwasError):
    """The request, file or setting cannot be used as it is."""


class Unauthorized(EverwasError):
    """The key is missing, unknown or revoked."""


class Forbidden(EverwasError):
    """The key is valid but may not do this."""


class NotFound(EverwasError):
    """Nothing with this id is visible to the key."""


class Unavailable(EverwasError):
    """The service, a store or a model cannot be reached now. The same call may work later."""


class Busy(Unavailable):
    """The key is over a limit on its rate or its backlog. Nothing was done."""
