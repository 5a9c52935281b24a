"""How a class table's traits become descriptions. A model keeps this, as its `encoding`."""

import dataclasses
import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float, Float32, Float64, Int

from zsl_jax.data.arrays import as_float32, check_finite
from zsl_jax.data.limits import check_description_size
from zsl_jax.data.names import name_key, some_of
from zsl_jax.data.tables.class_table import ClassTable, vector_place
from zsl_jax.data.traits import MARKED_MISSING, encode_trait, fit_trait, trait_numbers, unscaled
from zsl_jax.errors import ZslError, ZslWarning, argument, warn

TraitCoding = Mapping[str, Any]
_MANY_VALUES = 30


def fit_coding(table: ClassTable, seen: Int[np.ndarray, " seen"]) -> TraitCoding:
    """`seen` are rows of the table. Only they count, so that the others can't move any weight."""
    numbers = np.stack([table.numbers(header) for header in table.columns], axis=1)
    if has_marks := table.scaled and marks_missing(numbers):
        table = _without_marks(table)
    # By name, so that moving a column changes nothing. Unscaled columns are an array's.
    headers = sorted(table.columns, key=name_key) if table.scaled else table.columns
    # An encoder's numbers share one unit, and scaling each would bend the space that they span.
    vector = sorted(filter(vector_place, headers), key=vector_place)
    if table.encoder:
        plain = dataclasses.replace(
            table, scaled=False, columns={h: table.columns[h] for h in vector}
        )
        traits = [fit_trait(plain, header, seen) for header in vector]
        traits += [fit_trait(table, header, seen) for header in headers if not vector_place(header)]
    else:
        traits = [fit_trait(table, header, seen) for header in headers]
        if table.scaled and len(vector) == len(headers) > 1:
            warn(
                f"{table.path} seems to come from `zsl embed text` but records no encoder, so each "
                "column is scaled as a trait is. To use the vectors as they are, embed them again."
            )
    width = sum(len(trait.get("categories", [None])) for trait in traits)
    check_description_size(table.path, len(table.names), width)
    return {
        "class_column": table.class_column,
        "ignored": list(table.ignored),
        "scaled": table.scaled,
        "fill_blanks": table.fill_blanks,
        "columns": traits,
        **({"encoder": table.encoder} if table.encoder else {}),
        **({"missing": -1} if has_marks else {}),
    }


def marks_missing(values: Float[np.ndarray, "classes traits"]) -> bool:
    """Whether -1 stands for a missing trait, as in AwA, and is no step of a short scale."""
    marked = values[:, (values == -1).any(axis=0)]
    is_scale = np.isin(marked[~np.isnan(marked)], range(-1, 4)).all()
    is_plain = (values == -1).sum() > 1 or values.size >= _MANY_VALUES
    return bool(is_plain and not is_scale and not ((values < 0) & (values != -1)).any())


def _without_marks(table: ClassTable) -> ClassTable:
    columns = {
        header: np.where(table.numbers(header) == -1, MARKED_MISSING, cells).tolist()
        for header, cells in table.columns.items()
    }
    return dataclasses.replace(table, columns=columns)


def plain_coding(table: ClassTable) -> TraitCoding:
    """Every column as a number, as it stands: for a model that was trained on arrays."""
    if table.fill_blanks:
        raise ZslError(
            f"{argument('--fill-blanks')} needs a model that was trained on a table: this one has "
            f"no means of the columns to fill with. Fill the blanks in {table.path} yourself."
        )
    traits = [{"name": header, "scale": None, "yes_no": True} for header in table.columns]
    return {"ignored": [], "fill_blanks": False, "columns": traits}


def encode(table: ClassTable, encoding: TraitCoding) -> Float32[np.ndarray, "classes attributes"]:
    """Columns are matched by name, so their order doesn't matter."""
    table = dataclasses.replace(table, fill_blanks=table.fill_blanks or encoding["fill_blanks"])
    table = _without_marks(table) if "missing" in encoding else table
    _require_encoder(table, encoding.get("encoder"))
    traits = encoding["columns"]
    descriptions = as_float32(np.hstack([encode_trait(table, trait) for trait in traits]))
    check_finite(descriptions, f"{table.path}: the descriptions")
    known = {
        name_key(name) for name in (*encoding["ignored"], *(trait["name"] for trait in traits))
    }
    if extra := [header for header in table.columns if name_key(header) not in known]:
        warn(f"{table.path}: the model was trained without {some_of(extra)}: left out.")
    return descriptions


def _require_encoder(table: ClassTable, encoder: str | None) -> None:
    if encoder and not table.encoder and any(map(vector_place, table.columns)):
        warn(f"{table.path} records no encoder. Its vectors must be those of {encoder}.")
    elif encoder and table.encoder and _digest(encoder) != _digest(table.encoder):
        raise ZslError(
            f"{table.path} holds vectors of {table.encoder}, but the model's classes were "
            f"described by {encoder}. Run `zsl embed text` again with that encoder."
        )


def _digest(encoder: str) -> str:
    """The same weights have one digest, whether they came from the hub or from a folder."""
    return encoder.lower().rpartition("@sha256:")[2]


def traits_in_units(
    encoding: TraitCoding | None, descriptions: Float32[np.ndarray, "classes attributes"]
) -> tuple[list[str], Float64[np.ndarray, "classes traits"]] | None:
    """The columns that mean something to a person, by name, as the table had them."""
    names, columns, remaining = [], [], iter(descriptions.T.astype(np.float64))
    for trait in encoding["columns"] if encoding else ():
        for category in trait.get("categories", [None]):
            values = next(remaining)
            if category is not None:
                names.append(f"{trait['name']} = {category}")
                columns.append(values)
            elif trait["scale"]:
                names.append(trait["name"])
                columns.append(unscaled(values, trait["scale"]))
    return (names, np.stack(columns, axis=1)) if names else None


def plain_cells(
    table: ClassTable, encoding: TraitCoding, class_names: Sequence[str]
) -> dict[str, list[Any]]:
    """The columns that count, for these classes, with numbers in their own units."""
    row_of = {name: row for row, name in enumerate(table.names)}
    columns = {}
    for trait in encoding["columns"]:
        cells: list[Any] = table.columns[table.header(trait["name"])]
        if "categories" not in trait:
            cells = ["" if np.isnan(n) else n for n in trait_numbers(table, trait).tolist()]
        columns[table.header(trait["name"])] = [cells[row_of[name]] for name in class_names]
    return {header: columns[header] for header in table.columns if header in columns}


def pack_table(
    table: ClassTable | None, encoding: TraitCoding | None, class_names: Sequence[str]
) -> str | None:
    """A table as one string, so that a file of arrays can carry it beside its descriptions."""
    if not (table and encoding):
        return None
    return json.dumps({"encoding": encoding, "columns": plain_cells(table, encoding, class_names)})


def unpack_table(
    path: Path,
    packed: str | None,
    class_names: tuple[str, ...],
    descriptions: Float32[np.ndarray, "classes attributes"],
) -> ClassTable | None:
    """The table, unless someone has changed the descriptions since it was packed."""
    if not (packed and descriptions.size):
        return None
    try:
        parts = json.loads(packed)
        encoding = parts["encoding"]
        table = ClassTable(
            path,
            class_names,
            range(2, len(class_names) + 2),
            {header: list(map(str, cells)) for header, cells in parts["columns"].items()},
            **{key: encoding[key] for key in ("class_column", "scaled", "fill_blanks")},
            ignored=tuple(encoding["ignored"]),
            encoder=encoding.get("encoder"),
        )
        with warnings.catch_warnings(action="ignore", category=ZslWarning):
            encoded = encode(table, encoding)
    except (ValueError, LookupError, TypeError, AttributeError):
        encoded = np.zeros(0, np.float32)
    if encoded.shape == descriptions.shape and np.allclose(encoded, descriptions):
        return table
    warn(f"{path}: 'traits' no longer agrees with the descriptions, so it is left out.")
    return None
