import pytest
from import_samples import SAMPLES
from import_support import open_store, write


@pytest.fixture
async def memory(store):
    """Without the model, which has no part in what is imported."""
    async with open_store(store) as opened:
        yield opened


@pytest.fixture
def bring(memory, tmp_path):
    """Write a file and import it."""
    return lambda name, content, **options: memory.import_from(write(tmp_path / "source" / name, content), **options)


@pytest.fixture
def bring_sample(bring):
    return lambda name, **options: bring(name, SAMPLES[name][1], **options)
