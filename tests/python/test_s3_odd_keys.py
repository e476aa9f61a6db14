"""Keys that no path can name must not make a folder's rows go missing."""

import re

import pytest

import lakedex
from support.memory_s3 import Object, bucket_fixture  # noqa: F401
from support.tables import make_rows


@pytest.mark.parametrize("odd", ["t//", "t/./", "t/../", "t/day=1//", "t///deep/"])
def test_rows_under_such_a_key_are_refused_but_a_marker_is_not(bucket, odd):
    bucket.write_rows("t/day=1/a.parquet", make_rows(10))
    bucket.objects[odd] = bucket.objects[f"{odd}_SUCCESS"] = Object(b"")
    assert lakedex.open("s3://lake/t").info()["rows"] == 10
    bucket.write_rows(key := f"{odd}x.parquet", make_rows(10))
    with pytest.raises(lakedex.UnsupportedError, match=f"'{re.escape(key)}'.*rename it"):
        lakedex.open("s3://lake/t")
