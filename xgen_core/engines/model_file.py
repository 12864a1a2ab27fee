"""The model file: a ZIP archive of JSON and plain arrays. Opening one never runs its code, as a pickle would."""

import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from xgen_core.errors import InputError
from xgen_core.tables.atomic import atomic_file
from xgen_core.tables.preparation import Preparation

FORMAT = "xgen-model"
VERSION = 2


class SavedModel(NamedTuple):
    engine: str
    parameters: dict[str, Any]
    preparation: Preparation
    generator: Any


def write_model(
    path: Path, engine: str, parameters: Mapping[str, Any], preparation: Preparation, generator: Any
) -> None:
    data = bytearray()

    def describe(part: Any) -> Any:
        if isinstance(part, np.ndarray):
            data.extend(part.tobytes())
            return {"dtype": part.dtype.str, "shape": part.shape, "offset": len(data) - part.nbytes}
        if hasattr(part, "_fields"):
            return {"type": type(part).__name__, "fields": {name: describe(it) for name, it in part._asdict().items()}}
        if isinstance(part, list):
            return [describe(item) for item in part]
        return part.item() if isinstance(part, np.generic) else part

    header = {"format": FORMAT, "version": VERSION, "engine": engine}
    header |= {"parameters": {name: describe(it) for name, it in parameters.items()}, "generator": describe(generator)}
    members: dict[str, str | bytes] = {
        "model.json": json.dumps(header),
        "preparation.json": preparation.model_dump_json(),
        "arrays.bin": bytes(data),
    }
    try:
        with atomic_file(path, 0o600) as partial, zipfile.ZipFile(partial, "w") as archive:
            for name, content in members.items():
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)
    except OSError as error:
        raise InputError(f"{path}: the model can't be written ({error.strerror}). Choose another path.") from None


def read_model(path: Path, part_types: Iterable[type]) -> SavedModel:
    types = {kind.__name__: kind for kind in part_types}

    def restore(part: Any) -> Any:
        if isinstance(part, list):
            return [restore(item) for item in part]
        if not isinstance(part, dict):
            return part
        if "type" in part:
            return types[part["type"]](**{name: restore(it) for name, it in part["fields"].items()})
        array = np.frombuffer(data, part["dtype"], int(np.prod(part["shape"])), part["offset"])
        return array.reshape(part["shape"]).copy()

    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(archive.read("model.json"))
            if header["version"] > VERSION:
                raise InputError(f"{path}: a newer xgen saved this model (format {header['version']}). Upgrade xgen.")
            data = archive.read("arrays.bin")
            preparation = Preparation.model_validate_json(archive.read("preparation.json"))
        return SavedModel(header["engine"], header["parameters"], preparation, restore(header["generator"]))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: the model can't be read ({error.strerror}). Check the path.") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError):
        raise InputError(f"{path}: this isn't an xgen model, or it is damaged. Use a file that save() wrote.") from None
