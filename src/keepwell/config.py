"""Settings: a flag or argument, else `KEEPWELL_*`, else `config.toml`, else the default."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import platformdirs
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from keepwell import limits, projects
from keepwell.errors import ConfigError, InvalidInput
from keepwell.folders import data_folder

TOOLSETS = ("core", "entities", "sessions", "admin", "graph")


def config_file() -> Path:
    return platformdirs.user_config_path("keepwell", appauthor=False) / "config.toml"


def check_namespace(name: str) -> str:
    forbidden = any(mark in name for mark in ("/", "\\", "..")) or not name.isprintable()
    if forbidden or not name.strip() or len(name) > limits.NAMESPACE_CHARS:
        raise InvalidInput(
            f"A namespace is 1 to {limits.NAMESPACE_CHARS} characters without /, \\, .. or control characters."
        )
    return name


def _comma_list(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _path_list(value: object) -> object:
    if isinstance(value, str):
        return _comma_list(value.replace(os.pathsep, ","))
    return value


def _path_as_text(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value


def _optional(value: object) -> object:
    if isinstance(value, str) and value.lower() in ("none", "off"):
        return None
    return value


def _toolsets(names: tuple[str, ...]) -> tuple[str, ...]:
    if not names or set(names) - {*TOOLSETS, "all"}:
        raise ValueError(f"choose from {', '.join(TOOLSETS)} or all")
    return TOOLSETS if "all" in names else names


_Namespace = Annotated[str, AfterValidator(check_namespace)]
_Namespaces = Annotated[tuple[_Namespace, ...], BeforeValidator(_comma_list)]
_Share = Annotated[float, Field(ge=0, le=1)]
_OptionalCount = Annotated[Annotated[int, Field(ge=1)] | None, BeforeValidator(_optional)]


class Settings(BaseModel):
    """Each field is also `KEEPWELL_<NAME>` and a key of `config.toml`; `docs/configuration.md` explains them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    store: Annotated[str, BeforeValidator(_path_as_text)] = Field(
        default_factory=lambda: str(data_folder() / "memory.db")
    )
    namespace: _Namespace = "default"
    allowed_namespaces: _Namespaces = ()
    also_read: _Namespaces = ()
    per_project: bool = False
    embedder: str = "local"
    reranker: str = "none"
    vectors: str | None = None
    llm_model: str | None = None
    toolsets: Annotated[tuple[str, ...], BeforeValidator(_comma_list), AfterValidator(_toolsets)] = ("core", "entities")
    file_roots: Annotated[tuple[Path, ...], BeforeValidator(_path_list)] = ()
    allowed_hosts: Annotated[tuple[str, ...], BeforeValidator(_comma_list)] = ()
    rate_limit: _OptionalCount = 1_200
    public_url: str | None = None
    sync_folder: Annotated[str | None, BeforeValidator(_path_as_text)] = None
    sync_passphrase: SecretStr | None = None
    keep_index: bool = True
    hook_capture: bool = True
    cached_namespaces: Annotated[int, Field(ge=2)] = 64

    short_term_limit: Annotated[int, Field(ge=0), BeforeValidator(lambda value: _optional(value) or 0)] = 100
    auto_promote: bool = True
    promotion_importance: _Share = 0.7
    auto_compress: bool = False
    auto_compress_threshold: _Share = 0.7
    long_term_limit: _OptionalCount = None
    episodic_retention_days: Annotated[_OptionalCount, Field(le=36_500)] = None
    undo_days: Annotated[int, Field(ge=0, le=36_500)] = 30

    extraction_prompt: str | None = None
    extraction_instructions: str | None = None
    summary_prompt: str | None = None
    summary_instructions: str | None = None

    @property
    def is_configured(self) -> bool:
        return self.store.lower() != "none"


def load_settings(working_folder: str = ".", environ: Mapping[str, str] = os.environ, /, **given: Any) -> Settings:
    """The settings of a process with this folder and environment. Those `given` by name win."""
    # Clients' config forms often pass an empty string for a field that was left blank.
    environment = {name: value for name in Settings.model_fields if (value := environ.get(_variable(name)))}
    chosen = {name: value for name, value in given.items() if value is not None}
    try:
        settings = Settings.model_validate(_read_config_file() | environment | chosen)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise ConfigError(f"There is no setting called {name}; docs/configuration.md lists them.") from None
        reason = problem["msg"].removeprefix("Value error, ")
        raise ConfigError(f"The setting {name} ({_variable(name)}) is not valid: {reason}.") from None
    # A namespace in config.toml is the user's global one. One that is named for this run wins over the project's.
    if not settings.per_project or "namespace" in environment | chosen:
        # Use the value as it was given, because validation turns a `Project` into a plain string.
        namespace = chosen.get("namespace", settings.namespace)
        return settings.model_copy(update={"per_project": False, "namespace": namespace})
    project = projects.namespace_of(environ.get("CLAUDE_PROJECT_DIR") or working_folder)
    also_read = settings.also_read if "also_read" in settings.model_fields_set else (settings.namespace,)
    return settings.model_copy(update={"namespace": project, "also_read": also_read})


def _variable(name: str) -> str:
    return f"KEEPWELL_{name.upper()}"


def _read_config_file() -> dict[str, Any]:
    path = config_file()
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read {path}: {error}.") from None
