"""The baseline for recall: an MCP server that ranks by cosine alone, with Keepwell's default model."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from mcp.server import MCPServer

from keepwell.providers.embedding import Embedding
from keepwell.providers.local import LocalEmbedder

server = MCPServer("cosine", log_level="WARNING")
embedding = Embedding(LocalEmbedder(), LocalEmbedder.name, 384)
vectors = []


@server.tool(structured_output=False)
async def store(text: str) -> str:
    vectors.append(embedding.embed([text])[0])
    return str(len(vectors) - 1)


@server.tool(structured_output=False)
async def search(text: str, limit: int) -> str:
    return str(np.argsort(-np.einsum("ij,j->i", np.array(vectors), embedding.embed([text])[0]))[:limit].tolist())


server.run()
