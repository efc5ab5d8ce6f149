"""The address at which clients reach this server, through the user's proxy or tunnel."""

from dataclasses import dataclass
from typing import Self

from mcp.server.auth.routes import build_resource_metadata_url
from pydantic import AnyHttpUrl, ValidationError

from keepwell.errors import ConfigError

LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
# What a user may type into a client after the address.
RESOURCE_PATHS = ("/mcp", "/sse", "")


@dataclass(frozen=True)
class PublicAddress:
    # Scheme, host and port, with no slash at the end.
    url: str

    @classmethod
    def parse(cls, given: str) -> Self:
        """Takes the address by itself, or as a client is given it. Raises `ConfigError` for any other."""
        try:
            url = AnyHttpUrl(given)
        except ValidationError:
            raise ConfigError("The public URL is not a web address; write it as https://memory.example.com.") from None
        if url.scheme != "https" and url.host not in LOOPBACK:
            raise ConfigError("The public URL must start with https://, because tokens are sent to it.")
        path = (url.path or "").rstrip("/")
        if path not in RESOURCE_PATHS or url.username or url.password or url.query or url.fragment:
            raise ConfigError(
                "The public URL is a scheme, a host and perhaps a port, because clients look for OAuth at the root; "
                "give Keepwell a host name of its own, such as https://memory.example.com."
            )
        port = "" if url.port == {"https": 443, "http": 80}[url.scheme] else f":{url.port}"
        return cls(f"{url.scheme}://{url.host}{port}")

    def serves(self, resource: str) -> bool:
        """Whether a client that asks for this resource means this server."""
        try:
            return self.parse(resource) == self
        except ConfigError:
            return False

    def metadata_url(self, path: str) -> str:
        """Where a client that was refused at this path learns how to sign in."""
        resource = "/sse" if path.startswith(("/sse", "/messages")) else "/mcp"
        return str(build_resource_metadata_url(AnyHttpUrl(self.url + resource)))
