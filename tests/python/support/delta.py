"""A Delta Lake table that deltalake writes, as a stock table."""

import json
import re
import uuid
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

import lakedex

from . import s3
from .deletion_vectors import delta_vector
from .peers import require_module
from .tables import StockTable, make_rows, with_places, with_plain_lists


class DeltaTable(StockTable):
    """Deletes and updates rewrite the files they touch."""

    has_stock_index = False
    has_stable_row_ids = False

    @classmethod
    def create(cls, folder, data, *, partition_keys=(), options=None):
        stock = cls(Path(folder) / "table-delta")
        stock._write(data, partition_by=list(partition_keys) or None, configuration=options)
        return stock

    def _write(self, data, **keywords):
        require_module("deltalake").write_deltalake(self.uri, with_plain_lists(data), **keywords)

    @property
    def table(self):
        return require_module("deltalake").DeltaTable(self.uri)

    @property
    def log(self):
        return self.path / "_delta_log"

    @property
    def version(self):
        return self.table.version()

    def append(self, data, **keywords):
        self._write(data, mode="append", **keywords)

    def overwrite(self, data):
        self._write(data, mode="overwrite")

    def data_files(self):
        added = pa.table(self.table.get_add_actions()).select(["modification_time", "path"])
        files = sorted((it["modification_time"], unquote(it["path"])) for it in added.to_pylist())
        return [self.path / name for _, name in files]

    def read(self):
        # Through pyarrow's datasets, deltalake can abort the process as it exits.
        query = require_module("deltalake").QueryBuilder().register("t", self.table)
        rows = pa.table(query.execute("SELECT * FROM t").read_all())
        return with_places(rows.cast(pa.schema(self.table.schema().to_arrow())), self.data_files())

    def delete(self, ids):
        self.table.delete(f"id IN ({', '.join(str(id) for id in ids)})")

    def update(self, data):
        merge = self.table.merge(data, "t.id = s.id", source_alias="s", target_alias="t")
        merge.when_matched_update({name: f"s.{name}" for name in data.column_names}).execute()

    def compact(self):
        self.table.optimize.compact()

    def roll_back(self):
        self.table.restore(self.version - 1)

    def expire(self):
        """Writes a checkpoint, and leaves only what the newest version needs."""
        self.table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
        self.table.create_checkpoint()
        newest = self.version
        for path in self.log.glob("0*"):
            if int(path.name[:20]) < newest:
                path.unlink()

    def actions(self, version):
        lines = (self.log / f"{version:020}.json").read_text().splitlines()
        return [json.loads(line) for line in lines]

    def write_actions(self, version, actions):
        text = "".join(json.dumps(action) + "\n" for action in actions)
        (self.log / f"{version:020}.json").write_text(text)

    def mask_first_rows(self):
        """Commits a deletion vector for the first row of each file, inline and not in turn."""
        logged = (it for version in range(self.version + 1) for it in self.actions(version))
        features = {key: ["deletionVectors"] for key in ("readerFeatures", "writerFeatures")}
        actions = [{"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}]
        for number, whole in enumerate(it["add"] for it in logged if "add" in it):
            vector = delta_vector(self, "ui"[number % 2], [0])
            actions += [{"remove": whole}, {"add": whole | {"deletionVector": vector}}]
        self.write_actions(self.version + 1, actions)


def check_listing_of_log(server, proxy, scheme, folder):
    """Opens and refreshes a table in a cloud, and looks at the names that the server sent."""
    stock, name = DeltaTable.create(folder / "delta", make_rows(10)), uuid.uuid4().hex
    sent, uploaded = [], set()

    def answer(request):
        reply = proxy.forward(request)
        if "=1000" in request.path:  # a page of a listing
            sent.append(reply[2])
        return reply

    def append_and_list(call):
        stock.append(make_rows(10))
        for path in {path for path in stock.path.rglob("*") if path.is_file()} - uploaded:
            server.write(f"{name}/{path.relative_to(stock.path)}", path.read_bytes())
            uploaded.add(path)
        sent.clear()
        result = call()
        return result, {int(each) for each in re.findall(rb"(\d{20})\.json", b"".join(sent))}

    stock.append(make_rows(10))
    stock.table.create_checkpoint()
    proxy.answer = answer
    table, listed = append_and_list(lambda: lakedex.open(f"{scheme}://{s3.BUCKET}/{name}"))
    assert (table.version, listed) == (2, {1, 2})
    assert append_and_list(table.refresh)[1] == {2, 3}
    assert table.info()["rows"] == 40
