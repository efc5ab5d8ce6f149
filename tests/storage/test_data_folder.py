"""The default store on Windows, where Claude Desktop has its own view of AppData."""

import platformdirs
import pytest

from keepwell import folders
from keepwell.setup.doctor import check_windows_folders


@pytest.fixture
def places(home):
    local = platformdirs.user_data_path("keepwell", appauthor=False)
    redirected = local.parent / "Packages" / "Claude_abc123" / "LocalCache" / "Local" / "keepwell"
    return {"new": home / ".keepwell", "old": local, "redirected": redirected}


@pytest.mark.parametrize(
    ("present", "used", "warned"),
    [
        ([], "new", []),
        (["old"], "old", []),
        (["redirected"], "redirected", ["Uninstalling"]),
        (["old", "redirected"], "old", ["Claude_abc123"]),
        (["new", "redirected"], "new", ["Claude_abc123"]),
    ],
)
def test_a_store_in_an_old_place_is_used_or_named(places, present, used, warned):
    for name in present:
        places[name].mkdir(parents=True)
        (places[name] / "memory.db").touch()
    assert folders.windows_data_folder() == places[used]
    findings = check_windows_folders((places[used] / "memory.db").resolve())
    assert all(word in finding["detail"] for word, finding in zip(warned, findings, strict=True))
    assert check_windows_folders(places["new"] / "chosen.db") == []
