"""The arguments and results of `@modelcontextprotocol/server-memory`, under its names."""

from typing import Annotated

from pydantic import AfterValidator, Field

# Pydantic needs this one before Python 3.12.
from typing_extensions import TypedDict

from keepwell import limits
from keepwell.operations.arguments import MAY_BE_EMPTY, Content, Items, Name, Query, T, list_of
from keepwell.results import Result

# Capped by their size alone, because a whole graph is often moved in one call.
Many = Annotated[Items[T], list_of(limits.BATCH_CHARS), MAY_BE_EMPTY]
AnyQuery = Annotated[Query, MAY_BE_EMPTY]


class Node(TypedDict):
    name: Name
    entityType: Annotated[str, Field(max_length=limits.NAME_CHARS), AfterValidator(str.strip)]
    observations: Many[Content]


Edge = TypedDict("Edge", {"from": Name, "to": Name, "relationType": Name})


class Addition(TypedDict):
    entityName: Name
    contents: Many[Content]


class Deletion(TypedDict):
    entityName: Name
    observations: Many[Content]


class Added(TypedDict):
    entityName: str
    addedObservations: list[str]


class Nodes(Result):
    entities: list[Node]


class Edges(Result):
    relations: list[Edge]


class Graph(Nodes, Edges):
    pass


class Additions(Result):
    results: list[Added]


class Done(Result):
    success: bool
    undo: str
