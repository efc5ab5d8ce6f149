"""What a token's holder is told of a failure. Only the store's owner may learn where the store is."""

import logging

from keepwell.errors import ConfigError, KeepwellError, StoreError, StoreUnavailable

logger = logging.getLogger(__name__)


def for_token_holder(error: KeepwellError) -> KeepwellError:
    """The error itself if it is about the call. One about the server is logged, and replaced by a plain one."""
    if not isinstance(error, StoreError | ConfigError):
        return error
    # Nothing of the text is passed on, because drivers and other people's adapters word their own causes.
    logger.warning("A token's call met this: %s", error)
    if isinstance(error, ConfigError):
        return ConfigError("The server is not set up for this; tell whoever runs it, whose log says why.")
    if isinstance(error, StoreUnavailable):
        return StoreUnavailable(
            "The server's store was busy or out of reach; try again, but first check whether a write was kept."
        )
    return StoreError("The server cannot use its store, so this failed; tell whoever runs it, whose log says why.")
