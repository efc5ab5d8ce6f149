import pytest
from backend_support import open_store

from keepwell.storage.backends import log_for, vector_store_for
from keepwell.storage.conformance import LogConformance, VectorStoreConformance


class TestLogs(LogConformance):
    @pytest.fixture(params=["sqlite", "memory", "jsonl", "postgres", "mongodb", "redis"])
    def make_log(self, request, new_store):
        if request.param == "memory":
            log = log_for("memory://")
            return lambda: log
        url = new_store(request.param)
        return lambda: log_for(url)


class TestVectorStores(VectorStoreConformance):
    @pytest.fixture(params=["postgres", "mongodb", "chroma", "chroma server", "mem0"])
    async def vectors(self, request, new_store, tmp_path):
        if request.param in ("postgres", "mongodb"):
            async with open_store(new_store(request.param)) as store:
                await store.database()
                yield store.log.vector_store()
            return
        if request.param == "chroma server":
            url = request.getfixturevalue("chroma_server")
        else:
            pytest.importorskip("chromadb" if request.param == "chroma" else "mem0")
            url = f"{request.param}://{tmp_path / 'vectors'}"
        vectors = vector_store_for(url)
        yield vectors
        await vectors.close()
