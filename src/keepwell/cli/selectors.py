"""The guard on commands that delete or overwrite."""

from keepwell.cli import common
from keepwell.cli.common import Args
from keepwell.errors import InvalidInput

# The options whose flag is not their name in `Args`.
_FLAGS = {"memory_type": "type", "tags": "tag", "older_than_days": "older-than"}


def refuse_empty(args: Args, *names: str) -> None:
    """Raise if one of these options, or else of all, is empty.

    Elsewhere that counts as not given. Here an unset shell variable would then widen what goes.
    """
    for name in names or vars(args):
        value = getattr(args, name)
        values = value if isinstance(value, list) else [value]
        if any(isinstance(item, str) and not item.strip() for item in values):
            flag = _FLAGS.get(name, name.replace("_", "-"))
            raise InvalidInput(f"Nothing was done, because {flag} is empty; give it a value, or leave it out.")


async def call(args: Args) -> None:
    """As `common.call`, once no option is empty."""
    refuse_empty(args)
    await common.call(args)
