"""`drop` and `gc` delete nothing outside the table or index location, whatever metadata says."""

import json
import os
import shutil
from contextlib import suppress

import pytest

import lakedex
from support.builds import index_files, make_table
from support.tables import table_format

pytestmark = pytest.mark.filterwarnings("ignore::lakedex.LakedexWarning")
WAYS_OUT = pytest.mark.parametrize("absolute", [False, True], ids=["relative", "absolute"])


def indexed_with_outsider(format, tmp_path, **keywords):
    """A table with an index, and a copy of the index's folder that lies elsewhere."""
    stock = make_table(format, tmp_path / "lake", parts=1)
    native = format.has_stock_index and not keywords
    lakedex.open(stock.uri, **keywords).build_index("price", type="btree", native=native)
    file = index_files(stock.uri, **keywords)[0]
    shutil.copytree(file.parent, tmp_path / "outside" / file.parent.name)
    return stock, tmp_path / "outside" / file.parent.name / file.name


def assert_clean_up_spares(outsider, stock, **keywords):
    """Either call may refuse the table."""
    before = sorted(outsider.parent.iterdir())
    with suppress(lakedex.BadDataError, lakedex.NotFoundError):
        lakedex.open(stock.uri, **keywords).drop_index("price")
    with suppress(lakedex.BadDataError):
        lakedex.open(stock.uri, **keywords).gc(older_than=0)
    assert sorted(outsider.parent.iterdir()) == before


@WAYS_OUT
@pytest.mark.parametrize("member", ["path", "id"])
@pytest.mark.parametrize("apart", [False, True], ids=["beside", "apart"])
def test_a_sidecar_that_names_a_file_outside(tmp_path, absolute, member, apart):
    keywords = {"index_location": str(tmp_path / "indexes")} if apart else {}
    stock, outsider = indexed_with_outsider(table_format("parquet"), tmp_path, **keywords)
    (version,) = tmp_path.rglob("versions/*.json")
    document, root = json.loads(version.read_text()), version.parent.parent
    (segment,) = document["segments"]
    if member == "id":
        folder = outsider.parent
        segment["id"] = str(folder) if absolute else os.path.relpath(folder, root / "segments")
    else:
        segment["files"][0]["path"] = str(outsider) if absolute else os.path.relpath(outsider, root)
    version.write_text(json.dumps(document))
    assert_clean_up_spares(outsider, stock, **keywords)


@WAYS_OUT
def test_a_paimon_manifest_that_names_a_file_outside(tmp_path, absolute):
    stock, outsider = indexed_with_outsider(table_format("paimon"), tmp_path)
    with stock.editing(stock.snapshot()["indexManifest"]) as (_, entries):
        if absolute:
            entries[0]["_EXTERNAL_PATH"] = str(outsider)
        else:
            entries[0]["_FILE_NAME"] = os.path.relpath(outsider, stock.path / "index")
    assert_clean_up_spares(outsider, stock)


def test_a_lance_manifest_that_names_a_file_outside(tmp_path):
    stock, outsider = indexed_with_outsider(table_format("lance"), tmp_path)
    name = outsider.name.encode()
    way_out = b"../../../../" + b"x" * (len(name) - 12)  # of the same length, so offsets hold
    outsider = outsider.rename(tmp_path / way_out.decode().lstrip("./"))
    (manifest,) = [path for path in stock.path.glob("_versions/*") if name in path.read_bytes()]
    manifest.write_bytes(manifest.read_bytes().replace(name, way_out))
    assert_clean_up_spares(outsider, stock)


@pytest.mark.parametrize("format", ["lance", "parquet"])
def test_a_segment_folder_that_is_a_link_to_one_outside(format, tmp_path):
    stock, outsider = indexed_with_outsider(table_format(format), tmp_path)
    folder = index_files(stock.uri)[0].parent
    shutil.rmtree(folder)
    folder.symlink_to(outsider.parent)
    if stock.has_versions:  # so that no version names the segment
        lakedex.open(stock.uri).drop_index("price")
        for path in sorted(stock.path.glob("_versions/*.manifest"))[1:]:
            path.unlink()
    assert_clean_up_spares(outsider, stock)
