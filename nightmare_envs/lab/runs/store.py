"""Output folders, and the finished runs stored in them."""

import hashlib
import json
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from nightmare_envs.core.files import replacing

FORMAT_VERSION = 1
_PACKAGES = ("nightmare-envs", "gymnasium", "stable-baselines3", "torch", "numpy", "numba", "scipy")
_LEAST_FREE_BYTES = 50 * 2**20


@dataclass
class Record:
    """A finished run: what was asked, what came out, and where."""

    settings: dict[str, Any]
    result: dict[str, Any]
    versions: dict[str, str]
    files: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: dict[str, Any], output: dict[str, Any]) -> "Record":
        """Values that are bytes become files. The rest go through JSON, so a fresh run equals a stored one."""
        files = {name: value for name, value in output.items() if isinstance(value, bytes)}
        result = {name: value for name, value in output.items() if name not in files}
        versions = {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}
        return cls(json.loads(to_json(settings)), json.loads(to_json(result)), versions, files)

    @classmethod
    def read(cls, folder: Path) -> "Record":
        stored = read_json(folder / "run.json")
        if stored["format"] > FORMAT_VERSION:
            raise ValueError(f"{folder} has format {stored['format']}: upgrade nightmare-envs to open it.")
        files = {name: (folder / name).read_bytes() for name in stored["files"]}
        return cls(stored["settings"], stored["result"], stored["versions"], files)

    def write(self, folder: Path) -> None:
        """Each file appears whole, and `run.json`, which marks the run as finished, last."""
        described = {**vars(self), "files": list(self.files), "format": FORMAT_VERSION}
        for name, content in {**self.files, "run.json": to_json(described).encode()}.items():
            write_file(folder / name, content)


def to_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=_plain)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{value!r} cannot be stored. Settings must be numbers, text, lists and dicts.")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None


def fingerprint(settings: Any) -> str:
    return hashlib.sha256(to_json(settings).encode()).hexdigest()[:12]


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


@contextmanager
def output_folder(out: str | Path | None, name: str, job: dict[str, Any], overwrite: bool) -> Iterator[Path]:
    """Claim a folder for a job, before any work is done.

    The default is named for the job's settings. A folder may be new, empty, or hold the same job, which then goes on.
    """
    folder = Path(out) if out else Path("runs") / f"{name.replace('/', '-').replace(':', '-')}-{fingerprint(job)[:6]}"
    folder.mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(folder).free) < _LEAST_FREE_BYTES:
        raise OSError(f"{folder} is on a disk with only {free / 2**20:.0f} MiB free.")
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise OSError(f"Another command is writing to {folder}. Wait for it, or give another --out.") from None
    with lock:
        manifest, used = folder / "job.json", any(not path.name.startswith(".") for path in folder.iterdir())
        if used and not overwrite and not (manifest.exists() and manifest.read_text("utf-8") == to_json(job)):
            raise FileExistsError(f"{folder} holds other work. Give another --out, or --overwrite to write there.")
        write_file(manifest, to_json(job).encode())
        yield folder
