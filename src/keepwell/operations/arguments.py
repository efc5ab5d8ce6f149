"""The types of arguments, from which the tools' schemas are derived. They accept many forms of the same value."""

import json
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any, Literal, NotRequired, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
)

# Pydantic needs this one before Python 3.12.
from typing_extensions import TypedDict

from keepwell import limits, times
from keepwell.errors import InvalidInput
from keepwell.keys import compact_json
from keepwell.language import text

T = TypeVar("T")

_QUALITY_METRICS = ("completeness", "relevance", "clarity", "accuracy")
# Marks a required argument for which "" or [] is a value like any other.
MAY_BE_EMPTY = object()


def is_given(value: object) -> bool:
    return not (value is None or (isinstance(value, str | list | tuple) and len(value) == 0))


def _decoded(value: object, shape: type | tuple[type, ...]) -> object:
    """Some clients send lists and objects as JSON inside a string."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(value)
            if isinstance(parsed, shape):
                return parsed
    return value


def list_of(most: int) -> BeforeValidator:
    """Accept one item or a list, and check the total size before any item is validated."""

    def as_list(value: object) -> object:
        value = _decoded(value, list)
        if isinstance(value, str | Mapping):
            value = [value]
        if not isinstance(value, Sequence | Set):
            raise ValueError("it should be a list")
        items = [item for item in value if is_given(item)]
        if len(items) > most:
            raise ValueError(f"it should have at most {most:,} items, not {len(items):,}")
        if _json_length(items) > limits.BATCH_CHARS:
            raise ValueError(f"they total over {limits.BATCH_CHARS:,} characters; send them in parts")
        return items

    return BeforeValidator(as_list)


def _json_length(items: list[object]) -> int:
    try:
        return len(json.dumps(items, ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True))
    except RecursionError:
        raise ValueError("it is nested too deep") from None


def _until_first_error(sequence: Any, handler: GetCoreSchemaHandler) -> Any:
    # Pydantic can stop early only in a list. Otherwise it keeps an error for each bad item.
    return {"type": "list", "items_schema": handler.generate_schema(get_args(sequence)[0]), "fail_fast": True}


def _as_fields(value: object) -> object:
    value = _decoded(value, dict)
    if isinstance(value, Mapping):
        return {name: item for name, item in value.items() if is_given(item)}
    return value


def _as_text(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    return value


def _not_blank(value: str) -> str:
    if not value.strip():
        raise ValueError("it is blank")
    return value


def _as_choice(value: object) -> object:
    if isinstance(value, str):
        return value.strip().lower().replace("-", "_").replace(" ", "_")
    return value


def _as_number(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _plain_json(value: Mapping[str, Any]) -> dict[str, Any]:
    too_deep = ValueError(f"it is nested more than {limits.METADATA_DEPTH} deep")
    try:
        encoded = compact_json(value)
        encoded.encode()
    except RecursionError:
        raise too_deep from None
    except (TypeError, ValueError):
        raise ValueError("it holds a value that JSON cannot") from None
    if len(encoded) > limits.METADATA_CHARS:
        raise ValueError(f"it is over {limits.METADATA_CHARS:,} characters of JSON")
    level: list[Any] = [value]
    for _ in range(limits.METADATA_DEPTH):
        level = list(_containers_in(level))
    if level:
        raise too_deep
    return dict(json.loads(encoded))


def _containers_in(containers: Sequence[Any]) -> Iterator[Any]:
    for container in containers:
        children = container.values() if isinstance(container, Mapping) else container
        yield from (child for child in children if isinstance(child, Mapping | list | tuple))


def distinct(names: Sequence[str]) -> tuple[str, ...]:
    """The names without repeats, ignoring case. The first spelling is kept."""
    firsts: dict[str, str] = {}
    for name in names:
        firsts.setdefault(name.casefold(), name)
    return tuple(firsts.values())


def _as_time(value: object) -> object:
    if isinstance(value, date):
        return value.isoformat()
    return _as_text(value)


def _split_at_commas(ids: object) -> object:
    if isinstance(ids, str) and not ids.lstrip().startswith("["):
        return [id for id in ids.split(",") if id.strip()] or ids
    return ids


_Text = BeforeValidator(_as_text)
_Batch = list_of(limits.BATCH_ITEMS)
Choice = BeforeValidator(_as_choice)

Items = Annotated[Sequence[T], GetPydanticSchema(_until_first_error)]
Content = Annotated[str, Field(max_length=limits.CONTENT_CHARS), _Text, AfterValidator(_not_blank)]
QueryText = Annotated[str, Field(max_length=limits.QUERY_CHARS), _Text]
Name = Annotated[str, Field(max_length=limits.NAME_CHARS), _Text, AfterValidator(_not_blank), AfterValidator(str.strip)]
Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False), BeforeValidator(_as_number)]
Count = Annotated[int, Field(ge=0, le=10**9), BeforeValidator(_as_number)]
Positive = Annotated[int, Field(ge=1, le=10**9), BeforeValidator(_as_number)]
Time = Annotated[str | date, BeforeValidator(_as_time), WithJsonSchema({"type": "string"})]
Names = Annotated[Items[Name], list_of(limits.TAGS), AfterValidator(distinct)]
# A list, or one string with commas. The schema says string, and some clients check their calls against it.
Ids = Annotated[Names, BeforeValidator(_split_at_commas), WithJsonSchema({"type": "string"})]
Texts = Annotated[Items[Content], _Batch]
Json = Annotated[Mapping[str, Any], BeforeValidator(lambda value: _decoded(value, dict)), AfterValidator(_plain_json)]
StoredType = Annotated[Literal["long_term", "short_term", "episodic"], Choice]
Repeats = Annotated[Literal["weekly", "monthly", "yearly"], Choice]
MemoryType = Annotated[Literal["long_term", "short_term", "episodic", "entity"], Choice]
# A number from 0 to 1, or the metrics to work it out from.
Quality = Annotated[Share | Json, WithJsonSchema({"type": "number", "minimum": 0, "maximum": 1})]


class Message(TypedDict):
    role: Name
    content: Content
    author: NotRequired[Name]
    occurred_at: NotRequired[Time]


class RelationArgument(TypedDict):
    type: Name
    target: Name


Batch = Annotated[Items[Annotated[T, BeforeValidator(_as_fields)]], _Batch]
Messages = Batch[Message]
Relations = Batch[RelationArgument]


def validated(name: str, adapter: TypeAdapter[T], value: object) -> T:
    """Raises `InvalidInput` with a message that names the argument, and never quotes its text."""
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        # The other parts name branches of a union.
        path = [f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"] if str(part).isalnum()]
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        if problem["type"] == "string_too_long":
            reason = f"it is over {problem['ctx']['max_length']:,} characters; shorten or split it"
        raise InvalidInput(f"{name}{''.join(path)} is not valid: {reason[:1].lower()}{reason[1:]}.") from None


def comma_notice(tags: Sequence[str] | None) -> str:
    """A warning if a tag has a comma, since several tags were probably meant. Otherwise an empty string."""
    for tag in tags or ():
        if "," in tag:
            return f'"{text.shorten(tag, 80)}" is one tag, comma and all; for several, give tags as a list.'
    return ""


def quality_score(quality: float | Mapping[str, Any] | None, metadata: Mapping[str, Any] | None) -> float | None:
    """The quality as given, else the weighted mean of the metrics in `quality` or in `metadata`."""
    if isinstance(quality, int | float):
        return quality
    if quality is not None:
        score = _weighted_mean(quality)
        if score is None:
            raise InvalidInput(f"quality needs one or more of {', '.join(_QUALITY_METRICS)}, each from 0 to 1.")
        return score
    # Metadata is the user's own, so it counts only when it plainly holds all four metrics.
    for metrics in (metadata, (metadata or {}).get("quality")):
        if isinstance(metrics, Mapping) and all(name in metrics for name in _QUALITY_METRICS):
            return _weighted_mean(metrics)
    return None


def _weighted_mean(metrics: Mapping[str, Any]) -> float | None:
    values = {name: metrics[name] for name in _QUALITY_METRICS if name in metrics}
    if not values or not all(isinstance(value, int | float) and 0 <= value <= 1 for value in values.values()):
        return None
    given = metrics.get("weights") or dict.fromkeys(values, 1)
    weights: list[Any] = [given.get(name, 0) for name in values] if isinstance(given, Mapping) else [None]
    if not all(isinstance(weight, int | float) and weight >= 0 for weight in weights) or not any(weights):
        raise InvalidInput("The quality weights must be numbers of 0 or more by metric, and not all 0.")
    return round(float(sum(v * w for v, w in zip(values.values(), weights, strict=True)) / sum(weights)), 3)


def time_range(since: Time | None, until: Time | None) -> tuple[datetime | None, datetime | None]:
    start, end = times.parse_optional(since, "since"), times.parse_optional(until, "until", end=True)
    if start and end and start > end:
        raise InvalidInput("since is later than until; swap them.")
    return start, end
