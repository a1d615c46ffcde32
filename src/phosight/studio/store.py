"""The private folder: uploads and results, each under a name that cannot be guessed."""

import contextlib
import os
import secrets
import shutil
import threading
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from phosight.common.errors import PhosightError


class Store:
    """Keeps the `most` files that were used last. Each has a folder of its own, so that it can keep its name."""

    def __init__(self, root: Path, most: int) -> None:
        self.root, self.most = root, most
        self._paths: OrderedDict[str, Path] = OrderedDict()
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def adding(self, name: str) -> Iterator[Path]:
        """Yield the path to write to. The file is kept, under `key(path)`, only if the block finishes."""
        # Windows's rules split at both kinds of slash.
        plain = PureWindowsPath(name).name
        if not plain.strip(". ") or not plain.isprintable():
            plain = "".join(filter(str.isprintable, plain)).strip(". ") or "file"
        path = self.root / secrets.token_hex(16) / plain
        path.parent.mkdir(parents=True)
        try:
            yield path
        except BaseException:
            shutil.rmtree(path.parent, ignore_errors=True)
            raise
        with self._lock:
            self._paths[self.key(path)] = path
            while len(self._paths) > self.most:
                shutil.rmtree(self._paths.popitem(last=False)[1].parent, ignore_errors=True)

    @staticmethod
    def key(path: Path) -> str:
        return path.parent.name

    @staticmethod
    def address(path: Path) -> str:
        """Where the page finds a result."""
        return f"results/{Store.key(path)}"

    def __getitem__(self, key: str) -> Path:
        with self._lock:
            if key not in self._paths:
                raise PhosightError("the studio no longer has that file: choose it again")
            self._paths.move_to_end(key)
            return self._paths[key]

    def without_folders(self, message: str) -> str:
        """A message with each stored file under its plain name."""
        with self._lock:
            for path in self._paths.values():
                message = message.replace(f"{path.parent}{os.sep}", "")
        return message
