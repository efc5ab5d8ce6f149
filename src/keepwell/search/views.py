"""The views in memory, of the namespaces used most recently."""

import threading

from keepwell.search.view import View
from keepwell.storage.index.snapshot import Snapshot


class Views:
    def __init__(self, most: int) -> None:
        self._most = most
        # Different namespaces are read on different threads.
        self._lock = threading.Lock()
        self._views: dict[str, View] = {}
        self._earlier: tuple[object, View] | None = None

    def of(self, snapshot: Snapshot) -> View:
        """The view that matches this snapshot. Call it only inside `Store.read`."""
        # Taken out first, so that a view left half updated by an error is never used again.
        with self._lock:
            view = self._views.pop(snapshot.namespace, None)
        if view is None or not view.follow(snapshot):
            del view
            view = View(snapshot)
        with self._lock:
            self._views[snapshot.namespace] = view
            if len(self._views) > self._most:
                del self._views[next(iter(self._views))]
        return view

    def at(self, snapshot: Snapshot, seq: int) -> View:
        """The view at commit `seq`."""
        if seq >= snapshot.head:
            self._earlier = None
            return self.of(snapshot)
        key = snapshot.epoch, snapshot.head, seq
        earlier = self._earlier
        if earlier is None or earlier[0] != key:
            earlier = self._earlier = key, View(snapshot, seq)
        return earlier[1]
