"""Reading Parquet files, and folders that are partitions of one table."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from unbraid._errors import InputError
from unbraid._limits import check_declared
from unbraid.data.spool import is_large, joined, spool
from unbraid.io.folders import natural_order
from unbraid.io.read_options import ReadOptions
from unbraid.io.tables.sheet import Column, Sheet, check_table_shape, parsing, typed_column


def read_parquet(path: Path, options: ReadOptions) -> Sheet:
    return _read_folder(path) if path.is_dir() else _read_file(path)


def _read_folder(folder: Path) -> Sheet:
    """Its parts end to end. The keys in the names of folders, as in day=3, become columns."""
    from pyarrow import dataset

    with parsing(folder, "Parquet"):
        fragments = dataset.dataset(folder, partitioning="hive").get_fragments()
        keys = {Path(f.path): dataset.get_partition_keys(f.partition_expression) for f in fragments}
        filled = [path for path in keys if pq.read_metadata(path).num_rows]
    paths = sorted(filled, key=lambda path: [natural_order(Path(part)) for part in path.parts])
    if not paths:
        raise InputError(f"{folder} holds no Parquet file with rows. Check the path.")
    sheets = [_read_file(path) for path in paths]
    parts = [{column.name: column for column in sheet.columns} for sheet in sheets]
    for path, part in zip(paths, parts, strict=True):
        if part.keys() != parts[0].keys():
            raise InputError(f"{path} has other columns than {paths[0]}. Give them separately.")
    columns = [
        replace(column, values=joined([part[name].values for part in parts]), spelled=None)
        for name, column in parts[0].items()
    ]
    lengths = [len(sheet.columns[0].values) for sheet in sheets]
    for name in (name for name in keys[paths[0]] if name not in parts[0]):
        values = np.repeat([keys[path].get(name) for path in paths], lengths)
        columns.append(replace(typed_column(str(folder), name, values), is_index=True))
    return Sheet(str(folder), columns, True, notes=sheets[0].notes)


def _read_file(path: Path) -> Sheet:
    label, size = str(path), path.stat().st_size
    with (
        parsing(path, "Parquet"),
        path.open("rb") as source,
        pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False) as file,
    ):
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        n_rows = max(file.metadata.num_rows, sum(group.num_rows for group in groups))
        check_table_shape(label, (n_rows, file.metadata.num_columns))
        check_declared(label, (n_rows, file.metadata.num_columns), 8, size, on_disk=True)
        unpacked = sum(group.total_byte_size for group in groups)
        check_declared(label, [unpacked // 8], 8, size, on_disk=True)
        plain = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        if is_large(n_rows, len(plain)):
            found = [_long_column(label, file, name) for name in plain]
        else:
            table = file.read(plain, use_threads=False)
            found = list(map(_column, [label] * table.num_columns, table.column_names, table))
        pandas = json.loads((file.schema_arrow.metadata or {}).get(b"pandas", b"{}"))
        index = pandas.get("index_columns", [])
        columns = [_as_index(column) if column.name in index else column for column in found]
        # pandas stores an evenly spaced index as its two ends.
        columns += [
            _as_index(Column(str(e["name"]), e["start"] + e["step"] * np.arange(n_rows)))
            for e in index
            if isinstance(e, dict) and e["name"] is not None
        ]
        nested = [name for name in file.schema_arrow.names if name not in plain]
    notes = [f"{path}: left out {name!r}, which holds lists or records." for name in nested]
    return Sheet(label, columns, True, notes=notes)


def _as_index(column: Column) -> Column:
    name = "index" if column.name == "__index_level_0__" else column.name
    return replace(column, name=name, is_index=True)


def _long_column(label: str, file: pq.ParquetFile, name: str) -> Column:
    """Numbers and instants go to a temporary file, a batch at a time."""

    def batches() -> Iterator[pa.ChunkedArray]:
        for batch in file.iter_batches(2**20, columns=[name], use_threads=False):
            yield pa.chunked_array([batch.column(0)])

    kind = file.schema_arrow.field(name).type
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_timestamp(kind):
        kind = pa.timestamp(kind.unit)  # in UTC
    elif pa.types.is_integer(kind) and any(batch.null_count for batch in batches()):
        kind = pa.float64()
    pieces = (_column(label, name, batch.cast(kind, safe=False)).values for batch in batches())
    if (first := next(pieces)).dtype != object:
        return Column(name, spool(chain([first], pieces)))
    return Column(name, np.concatenate([first, *pieces]))


def _column(label: str, name: str, values: pa.ChunkedArray) -> Column:
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    kind = values.type
    if pa.types.is_timestamp(kind) and kind.tz:
        instants = values.cast(pa.timestamp(kind.unit)).to_numpy()
        spelled = np.datetime_as_string(instants, timezone="UTC").astype(object)
        return Column(name, instants, spelled)
    if pa.types.is_decimal(kind) or pa.types.is_null(kind) or pa.types.is_boolean(kind):
        values = values.cast(pa.float64())
    return typed_column(label, name, values.to_numpy())
