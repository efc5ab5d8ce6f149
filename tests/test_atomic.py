"""Files that another program holds open, which only Windows minds."""

import threading

from keepwell import atomic


def hold_briefly(path):
    path.write_text("old")
    scanner = threading.Timer(0.2, path.open("rb").close)
    scanner.start()
    return scanner


def test_a_file_is_replaced_once_a_scanner_lets_go(tmp_path):
    scanner = hold_briefly(tmp_path / "file")
    with atomic.replacing(tmp_path / "file") as partial:
        partial.write_text("new")
    scanner.join()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"file": "new"}


def test_a_file_is_removed_once_a_scanner_lets_go(tmp_path):
    scanner = hold_briefly(tmp_path / "file")
    atomic.remove(tmp_path / "file")
    scanner.join()
    assert list(tmp_path.iterdir()) == []
