"""What every public method does before its own work, so that tools, commands and Python calls behave alike."""

import functools
import inspect
from collections.abc import Awaitable, Callable, Mapping
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin

from pydantic import TypeAdapter

from keepwell import credentials
from keepwell.errors import InvalidInput
from keepwell.operations import namespaces
from keepwell.operations.arguments import MAY_BE_EMPTY, is_given, validated
from keepwell.projects import Project
from keepwell.prompts.instructions import NOT_CONFIGURED
from keepwell.results import add_notice

Method = TypeVar("Method", bound=Callable[..., Awaitable[Any]])

# Many arguments share a type, and building a validator takes about a millisecond.
_ADAPTERS: dict[int, TypeAdapter[Any]] = {}


def operation(method: Method) -> Method:
    """Wrap a method of `Memory` to check its arguments, resolve its namespace and mask credentials in its result.

    If memory is not configured, the method is not called, and the result says so.
    """
    names = list(parameters(method))

    @functools.wraps(method)
    async def call(self: Any, *values: Any, **named: Any) -> Any:
        if not self.settings.is_configured:
            return {"status": "not_configured", "message": NOT_CONFIGURED}
        if len(values) > len(names) or named.keys() - names[len(values) :]:
            inspect.signature(method).bind(self, *values, **named)  # Raises the usual TypeError.
        given = dict(zip(names, values, strict=False)) | named
        arguments = checked(method, given)
        if "namespace" not in names:
            return credentials.masked_in(await method(self, **arguments))
        if isinstance(given.get("namespace"), Project):
            # Validation turned it into a plain string, which has no checkout.
            arguments["namespace"] = given["namespace"]
        memory, meant = await namespaces.settle(self, arguments.get("namespace"))
        if "namespace" in arguments:
            arguments["namespace"] = meant.namespaces[0]
        result = await method(memory, **arguments)
        if meant.is_new:
            add_notice(result, await namespaces.notice_if_begun(memory, meant, self.settings))
        return credentials.masked_in(result)

    return cast(Method, call)


def checked(method: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The method's arguments among `given`, in their proper types. Empty values count as not given."""
    arguments = {}
    for name, parameter in parameters(method).items():
        value = given.get(name)
        if is_given(value) or (value is not None and MAY_BE_EMPTY in getattr(parameter.annotation, "__metadata__", ())):
            arguments[name] = validated(name, adapter(method, name), value)
        elif parameter.default is parameter.empty:
            raise InvalidInput(f"{name} is required and cannot be empty.")
    return arguments


@functools.cache
def parameters(method: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters of a method of `Memory`, without `self` or `memory`."""
    declared = inspect.signature(method).parameters
    return {name: parameter for name, parameter in declared.items() if name not in ("self", "memory")}


@functools.cache
def adapter(method: Callable[..., Any], name: str) -> TypeAdapter[Any]:
    annotation = parameters(method)[name].annotation
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = (choice for choice in get_args(annotation) if choice is not NoneType)
    return _adapter_for(annotation)


def _adapter_for(annotation: Any) -> TypeAdapter[Any]:
    if id(annotation) not in _ADAPTERS:
        _ADAPTERS[id(annotation)] = TypeAdapter(annotation)
    return _ADAPTERS[id(annotation)]
