"""Reading store URLs, and keeping their passwords out of messages."""

import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote

from keepwell.errors import ConfigError


def without_secrets(url: str) -> str:
    """The URL without its user, password and options. Refuses one in which a password has no clear end."""
    scheme, _, rest = url.partition("://")
    credentials, _, place = rest.rpartition("@")
    if re.search(r"[@/?]", credentials):
        raise ConfigError(f"In the user, password and options of a {scheme}:// URL, write @ / ? as %40 %2F %3F.")
    return f"{scheme}://{place.partition('?')[0]}"


def identity_of(url: str) -> str:
    """The URL without its password. A user or an option can lead to other tables at the same address."""
    credentials, _, place = url.partition("://")[2].rpartition("@")
    address, _, query = place.partition("?")
    options = sorted(pair for pair in parse_qsl(query) if not re.search(r"password|secret|token", "=".join(pair), re.I))
    return f"{credentials.partition(':')[0]}@{address}?{options}"


def folder_of(url: str) -> Path:
    """The FOLDER of `scheme://FOLDER`. It is a path as typed, without escapes."""
    scheme, _, folder = url.partition("://")
    if not folder.strip():
        raise ConfigError(f"{scheme}:// needs a folder, such as {scheme}://~/memory.")
    # Tools that build URLs put a slash before a Windows drive.
    return Path(re.sub(r"^/(?=[A-Za-z]:[/\\])", "", folder)).expanduser().resolve()


class Place:
    """`scheme://FOLDER` or `scheme://[KEY@]HOST:PORT`, each with `?name=value` options."""

    def __init__(self, url: str, options: tuple[str, ...] = ()) -> None:
        base, _, query = url.partition("?")
        scheme, _, rest = base.partition("://")
        self.options = dict(parse_qsl(query, keep_blank_values=True))
        allowed = ("ssl", *options)
        if set(self.options) - set(allowed) or self.options.get("ssl", "true") not in ("true", "false"):
            raise ConfigError(f"{scheme}:// takes only these options here: {', '.join(('ssl=true', *options))}.")
        self.ssl = self.options.get("ssl") == "true"
        server = re.fullmatch(r"(?:(.+)@)?([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})/?", rest)
        if not server and re.match(r"[^/\\]*@", rest):
            raise ConfigError(f"A server is written {scheme}://KEY@HOST:PORT, with its port.")
        self.folder = None if server else folder_of(base)
        self.key = unquote(server[1]) if server and server[1] else None
        self.host, self.port = (server[2], int(server[3])) if server else ("", 0)
        self.location = f"{scheme}://{self.folder or f'{self.host}:{self.port}'}"
