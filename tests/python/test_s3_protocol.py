"""What S3's documents allow a server to do, played by servers on loopback."""

import base64
import calendar
import hashlib
import hmac
import json
import re
import threading
import time
from email.utils import formatdate
from urllib.parse import urlsplit

import pyarrow as pa
import pytest

import lakedex
from support import s3
from support.memory_s3 import Object, bucket_fixture, split, xml_reply  # noqa: F401
from support.tables import make_rows

URI = "s3://lake/t"
OTHER_HOST = "127.0.0.2"


@pytest.fixture(autouse=True)
def table(bucket):
    bucket.write_rows("t/k=a b/rows.parquet", make_rows(100))


def assert_builds_and_answers():
    assert lakedex.open(URI).build_index("id", type="btree")["committed"]
    rows = lakedex.open(URI).query(where="id = 7", select=["id"])
    assert pa.table(rows)["id"].to_pylist() == [7]
    assert rows.report["filter_indexes"] == ["btree(id)"]


def build_in_parts(bucket, **keywords):
    bucket.write_rows("wide/rows.parquet", make_rows(2100, dimension=1024))
    table = lakedex.open("s3://lake/wide", **keywords)
    table.build_index("embedding", type="ivf-flat", options={"nlist": 2})
    assert any("partNumber" in request.path for request in bucket.requests)
    assert table.verify()["ok"]


def signed_names(request):
    return re.search("SignedHeaders=([^,]+)", request.headers["authorization"])[1].split(";")


def is_rightly_signed(request):
    url, headers, names = urlsplit(request.path), request.headers, signed_names(request)
    lines = [request.method, url.path, url.query, *(f"{name}:{headers[name]}" for name in names)]
    canonical = "\n".join([*lines, "", ";".join(names), hashlib.sha256(request.body).hexdigest()])
    scope = [headers["x-amz-date"][:8], s3.REGION, "s3", "aws4_request"]
    text = ["AWS4-HMAC-SHA256", headers["x-amz-date"], "/".join(scope)]
    key = f"AWS4{s3.SECRET}".encode()
    for step in [*scope, "\n".join([*text, hashlib.sha256(canonical.encode()).hexdigest()])]:
        key = hmac.digest(key, step.encode(), "sha256")
    return headers["authorization"].endswith(key.hex())


def test_each_body_has_a_signed_type_and_checksum(bucket):
    build_in_parts(bucket)
    for request in bucket.requests:
        assert is_rightly_signed(request)
        assert request.headers.keys() - {"accept", "authorization", "content-length"} == set(
            signed_names(request)
        )
        if request.method in ("PUT", "POST"):
            digest = base64.b64decode(request.headers["content-md5"])
            assert digest == hashlib.md5(request.body).digest()


@pytest.mark.slow
def test_a_slow_completion_that_sends_only_spaces_is_awaited(bucket):
    endings = []

    def answer(request):
        status, headers, body = bucket.serve(request)
        if request.method == "POST" and "uploadId" in request.path:
            endings.append(request)
            request.pause, body = 2.5, [b" "] * 4 + [body]
        return status, headers, body

    bucket.answer = answer
    build_in_parts(bucket, storage_options={"timeout": 4})
    assert len(endings) == 1


# ---- Folders ----


def test_empty_pages_of_a_listing_are_passed(bucket):
    def answer(request):
        query = split(request)[1]
        token = query.get("continuation-token", "")
        if "list-type" not in query or token == "++":
            return bucket.serve(request)
        return xml_reply("ListBucketResult", IsTruncated="true", NextContinuationToken=token + "+")

    bucket.answer = answer
    assert_builds_and_answers()
    with pytest.raises(lakedex.NotFoundError):
        lakedex.open("s3://lake/absent")


@pytest.mark.parametrize("name", ["t", "t.parquet"])
def test_an_empty_key_does_not_hide_the_folder_of_its_name(bucket, name):
    bucket.objects = {f"{name}/k=a/rows.parquet": bucket.objects.popitem()[1]}
    bucket.objects |= dict.fromkeys([name, f"{name}/", f"{name}/k=a"], Object(b""))
    assert lakedex.open(f"s3://lake/{name}").build_index("id")["rows_indexed"] == 100


# ---- Throttling ----


def slow_down():
    status, _, body = s3.error_reply(503, "SlowDown")
    return status, {"retry-after": "0"}, body


@pytest.mark.parametrize("stage", ["open", "commit"])
def test_throttling_uses_up_no_attempts(bucket, stage):
    refusals = [slow_down()] * 30

    def answer(request):
        is_chosen = request.is_commit if stage == "commit" else request.method == "HEAD"
        return refusals.pop() if is_chosen and refusals else bucket.serve(request)

    bucket.answer = answer
    assert_builds_and_answers()
    assert refusals == []


def test_throttling_lowers_the_requests_in_flight(bucket):
    for number in range(127):
        bucket.objects[f"t/k=a b/{number}.parquet"] = bucket.objects["t/k=a b/rows.parquet"]
    room, refused = threading.Semaphore(4), []

    def answer(request):
        has_room = room.acquire(blocking=False)
        time.sleep(0.05 if has_room else 0)
        if has_room:
            room.release()
            return bucket.serve(request)
        refused.append(request)
        return slow_down()

    bucket.answer = answer
    assert lakedex.open(URI).info()["rows"] == 12800
    assert 0 < len(refused) < 128, "without a limit, each footer is refused several times"


def test_a_cancel_ends_the_wait_for_a_throttling_server(bucket):
    session = lakedex.Session()
    table = session.open(URI)

    def answer(request):
        session.cancel()
        return 503, {"retry-after": "3600"}, b""

    bucket.answer = answer
    with pytest.raises(lakedex.Error, match="cancelled"):
        table.refresh()


# ---- Redirects ----


def redirect_to(endpoint, status=307):
    return lambda request: (status, {"location": endpoint + request.path}, b"<Error/>")


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_within_the_endpoints_host_is_signed_anew(bucket, status):
    with s3.Mock(bucket.serve) as target:
        bucket.answer = redirect_to(f"{target.endpoint}/moved", status)
        assert_builds_and_answers()
    assert any(request.is_commit for request in target.requests)
    for request in target.requests:
        assert request.headers["host"] == target.endpoint.removeprefix("http://")
        assert request.path.startswith("/moved/lake")
        assert is_rightly_signed(request)


def test_another_host_gets_reads_but_no_keys_and_no_data(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hush")
    with s3.Mock(bucket.serve, host=OTHER_HOST) as target:
        bucket.answer = redirect_to(target.endpoint)
        table = lakedex.open(URI)
        assert pa.table(table.query(select=["id"])).num_rows == 100
        with pytest.raises(lakedex.Error, match=f"redirects to {target.endpoint}.*the endpoint"):
            table.build_index("id")
        target.answer = lambda request: s3.error_reply(403, "AccessDenied")
        with pytest.raises(lakedex.Error, match="a host that gets no keys"):
            lakedex.open(URI)
    assert {request.method for request in target.requests} == {"GET", "HEAD"}
    assert not re.search(f"authorization|hush|{s3.KEY}", str(target.requests))


def test_a_url_with_its_own_signature_is_taken_as_it_is(bucket):
    def answer(request):
        if "range" not in request.headers or "Signature" in request.path:
            return bucket.serve(request)
        return 307, {"location": f"{request.path}?X-Amz-Signature=given"}, b""

    bucket.answer = answer
    assert lakedex.open(URI).info()["rows"] == 100
    followed = [request for request in bucket.requests if "=given" in request.path]
    assert followed
    assert not any("authorization" in request.headers for request in followed)


def test_a_loop_of_redirects_ends(bucket):
    bucket.answer = redirect_to("")
    with pytest.raises(lakedex.Error, match="redirects more than 5 times"):
        lakedex.open(URI)


# ---- Clocks ----


def keep_time(bucket, ahead):
    """Has the bucket refuse requests by a clock that is ahead of this machine's."""
    refused = []

    def answer(request):
        signed = calendar.timegm(time.strptime(request.headers["x-amz-date"], "%Y%m%dT%H%M%SZ"))
        if abs(time.time() + ahead - signed) < 900:
            return bucket.serve(request)
        refused.append(request)
        status, _, body = s3.error_reply(403, "RequestTimeTooSkewed")
        return status, {"date": formatdate(time.time() + ahead, usegmt=True)}, body

    bucket.answer = answer
    return refused


@pytest.mark.parametrize("ahead", [-3600, 3600])
def test_a_session_goes_by_the_servers_clock(bucket, ahead):
    refused = keep_time(bucket, ahead)
    assert lakedex.open(URI).build_index("id")["committed"]
    assert 0 < len(refused) <= 10, "those of the first round"


def test_a_fast_clock_does_not_end_the_lease_of_a_running_job(bucket):
    behind = 3 * 86400
    keep_time(bucket, -behind)
    lakedex.open(URI).plan_index("id")
    (lease,) = [found for key, found in bucket.objects.items() if "lease-plan" in key]
    assert json.loads(lease.data)["expires_at"] / 1000 < time.time() - behind + 2 * 86400
    assert lakedex.open(URI).gc(older_than=0)["running_jobs"] == 1


def test_skew_that_cannot_be_mended_is_blamed_on_the_clock(bucket):
    bucket.answer = lambda request: s3.error_reply(403, "RequestTimeTooSkewed")
    with pytest.raises(lakedex.Error, match="this machine's clock") as caught:
        lakedex.open(URI)
    assert "credentials" not in str(caught.value)


# ---- Settings ----


def test_an_endpoint_with_a_path(bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"{bucket.endpoint}/storage/v1/s3/")
    assert_builds_and_answers()
    for request in bucket.requests:
        assert request.path.startswith("/storage/v1/s3/lake")
        assert is_rightly_signed(request)


CONFIGS = {
    "services": """
        [services unused]
        s3 =
          endpoint_url = {wrong}
        [default]
        endpoint_url = {wrong}
        services = local
        [services local]
        s3 =
          endpoint_url = {right}
        dynamodb =
          endpoint_url = {wrong}
        """,
    "nested": """
        [default]
        s3 =
          endpoint_url = {right}
        endpoint_url = {wrong}
        """,
    "another service": """
        [default]
        ENDPOINT_URL = {right}
        dynamodb =
          endpoint_url = {wrong}
        """,
}


@pytest.fixture
def decoy(bucket, monkeypatch, tmp_path):
    """A server that no request should reach. It is also the proxy, so none can leave loopback."""
    (tmp_path / ".aws").mkdir()
    with s3.Mock(lambda request: s3.error_reply(403, "AccessDenied")) as decoy:
        monkeypatch.setenv("https_proxy", decoy.endpoint)
        monkeypatch.delenv("AWS_ENDPOINT_URL")
        yield decoy
    assert decoy.requests == []


@pytest.mark.parametrize("config", CONFIGS)
def test_the_endpoint_and_upper_case_keys_of_a_profile(
    bucket, decoy, config, monkeypatch, tmp_path
):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    text = CONFIGS[config].format(right=bucket.endpoint, wrong=decoy.endpoint)
    (tmp_path / ".aws/config").write_text(text)
    (tmp_path / ".aws/credentials").write_text(
        f"[default]\nAWS_ACCESS_KEY_ID={s3.KEY}\nAws_Secret_Access_Key = {s3.SECRET}\n"
    )
    assert lakedex.open(URI).info()["rows"] == 100
    assert all(map(is_rightly_signed, bucket.requests))


def test_a_missing_services_section_is_an_error(decoy, tmp_path):
    (tmp_path / ".aws/config").write_text("[default]\nservices = local\n")
    with pytest.raises(lakedex.InvalidArgumentError, match=r"\[services local\]"):
        lakedex.open(URI)
