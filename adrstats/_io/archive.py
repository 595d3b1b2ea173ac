"""The file format: a zip archive of one JSON document and the NumPy arrays that it refers to. No pickles."""

import io
import json
import os
import shutil
import uuid
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np

from adrstats._errors import StorageError
from adrstats._typing import Array, State

FORMAT_VERSION = 2

type PathOrFile = str | os.PathLike[str] | IO[bytes]

_DOCUMENT_NAME = "adrstats.json"


def check_version(state: State) -> None:
    """Refuse a state that is not a saved fit, or that a newer release wrote."""
    version = state.get("format") if isinstance(state, dict) else None
    if type(version) is not int or version < 1:
        raise StorageError("This is not a saved adrstats fit: it has no format number.")
    if version > FORMAT_VERSION:
        raise StorageError(
            f"The fit was saved in format {version} by a newer adrstats, and this one reads formats up to "
            f"{FORMAT_VERSION}. Upgrade adrstats to load it."
        )


def write_archive(state: State, target: PathOrFile) -> None:
    """Save `state` to a path or a binary file object.

    An existing file at a path is replaced atomically. A file object is left open.
    """
    _check_path_or_file(target, "write", "wb")
    arrays: list[Array] = []
    document = json.dumps(_encode_json(state, arrays, "state"), allow_nan=False)
    try:
        if isinstance(target, str | os.PathLike):
            _replace_file(Path(target).expanduser().resolve(), document, arrays)
        else:
            # zipfile seeks backwards, which corrupts a compressed stream or a file in append mode.
            buffer = io.BytesIO()
            _write_zip(buffer, document, arrays)
            target.write(buffer.getvalue())
    except (OSError, ValueError) as error:
        raise StorageError(f"Cannot save to {_describe_file(target)}: {_describe_error(error)}.") from error


def read_archive(source: PathOrFile) -> State:
    """Return the state that `write_archive` saved to a path or a binary file object."""
    _check_path_or_file(source, "read", "rb")
    file: IO[bytes]
    try:
        if isinstance(source, str | os.PathLike):
            file = Path(source).expanduser().open("rb")
        else:
            file = io.BytesIO(source.read())  # a zip archive needs random access, which a stream lacks
    except (OSError, ValueError) as error:
        raise StorageError(f"Cannot read {_describe_file(source)}: {_describe_error(error)}.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            document = json.loads(archive.read(_DOCUMENT_NAME))
            if "format" in document["dict"]:  # first, since a newer format may encode the rest differently
                check_version(document["dict"])
            return dict(_decode_json(document, archive))
    except StorageError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        OSError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        hint = "" if isinstance(source, str | os.PathLike) else " If it was just written, call seek(0) first."
        raise StorageError(
            f"Cannot read {_describe_file(source)}: it is not a saved adrstats fit, or is damaged.{hint}"
        ) from error


def _check_path_or_file(file: object, method: str, mode: str) -> None:
    if isinstance(file, io.TextIOBase):
        raise StorageError(f"The file object is in text mode. Open it with mode {mode!r}.")
    if not isinstance(file, str | os.PathLike) and not hasattr(file, method):
        raise StorageError(f"Expected a path or a binary file object, but got {type(file).__name__}.")


def _describe_file(file: PathOrFile) -> str:
    return f"'{file}'" if isinstance(file, str | os.PathLike) else "the file object"


def _describe_error(error: Exception) -> str:
    if isinstance(error, io.UnsupportedOperation):
        return "it is not open in a mode that allows this"
    return (getattr(error, "strerror", None) or str(error)).rstrip(".")


def _replace_file(path: Path, document: str, arrays: list[Array]) -> None:
    temporary_path = path.parent / f".{uuid.uuid4().hex}.adrstats"
    try:
        with temporary_path.open("xb") as file:
            if path.is_file():
                shutil.copymode(path, temporary_path)
            _write_zip(file, document, arrays)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _write_zip(file: IO[bytes], document: str, arrays: list[Array]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT_NAME), document, zipfile.ZIP_DEFLATED)
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _encode_json(value: Any, arrays: list[Array], key_path: str) -> Any:
    """Return strict JSON, in which every object is a tag: {"dict": ...}, {"array": k} or {"float": "nan"}."""
    if isinstance(value, np.generic) and value.dtype.kind in "fiubU":
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, list | tuple):
        return [_encode_json(item, arrays, key_path) for item in value]
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: _encode_json(item, arrays, f"{key_path}.{key}") for key, item in value.items()}}
    raise StorageError(
        f"Cannot save {key_path}, a {type(value).__name__}. A saved fit holds only numbers, text, numeric "
        "arrays, lists, and dicts whose keys are text."
    )


def _decode_json(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decode_json(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    if "float" in value:
        return float(value["float"])
    if "array" in value:
        with archive.open(f"{value['array']}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    return {key: _decode_json(item, archive) for key, item in dict(value["dict"]).items()}
