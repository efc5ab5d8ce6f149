"""Every failure that Keepwell reports. Messages name the cause and the remedy, and are safe to show."""

from collections.abc import Iterator
from contextlib import contextmanager


class KeepwellError(Exception):
    """The base of all Keepwell errors."""


class InvalidInput(KeepwellError):
    """An argument or a file cannot be used as given."""


class NotFound(KeepwellError):
    """The named memory, checkpoint, entity or session does not exist."""


class Conflict(KeepwellError):
    """Someone else has changed it since the caller last looked, so nothing was done."""


class AccessDenied(KeepwellError):
    """The caller may not do this."""


class ConfigError(KeepwellError):
    """A setting is wrong, or needs an extra that is not installed."""


class PassphraseNeeded(ConfigError):
    """A sync folder has no passphrase yet, or this machine does not know it."""

    def __init__(self, message: str, *, is_new: bool = False) -> None:
        super().__init__(message)
        # The folder has none, so the user is about to choose it.
        self.is_new = is_new


class WrongPassphrase(AccessDenied):
    """It is not that of the sync folder."""


class StoreError(KeepwellError):
    """The store cannot be opened, read or written."""


class StoreUnavailable(StoreError):
    """The store cannot be reached just now; the same call may work later."""


class ModelError(KeepwellError):
    """An embedder, reranker or chat model failed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the import of an optional dependency, so that its absence prints the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ConfigError(
            f'This needs the {extra} extra; install it from the Keepwell checkout with: pip install ".[{extra}]"'
        ) from error
