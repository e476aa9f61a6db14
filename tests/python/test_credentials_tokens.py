"""Where the tokens for Google and Azure come from. Every service is a mock on loopback."""

import base64
import json
import os
import subprocess
import time
from urllib.parse import urlsplit

import pytest

import lakedex
from support import clouds, s3
from support.identity import form_of, json_reply, moment
from support.peers import require_program

GOOGLE, AZURE = "gs://lake/t", "abfss://lake@company.dfs.core.windows.net/t"
USER = {
    "type": "authorized_user",
    "client_id": "gcloud",
    "client_secret": "hush-secret",
    "refresh_token": "hush-refresh",
}


class Issuer(s3.Mock):
    """Gives out the tokens "t1", "t2" and so on."""

    def __init__(self):
        self.lifetime = 3600
        super().__init__(self.serve)

    def serve(self, request):
        token = f"t{len(self.requests)}"
        if request.path.endswith(":generateAccessToken"):
            return json_reply({"accessToken": token, "expireTime": moment(self.lifetime)})
        return json_reply({"access_token": token, "expires_in": self.lifetime})


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture(autouse=True)
def store(issuer, monkeypatch, tmp_path):
    """A store that has nothing. Each metadata service is the issuer, and is still turned off."""
    variables = {
        "GCE_METADATA_HOST": urlsplit(issuer.endpoint).netloc,
        "AZURE_POD_IDENTITY_AUTHORITY_HOST": issuer.endpoint,
        "AZURE_AUTHORITY_HOST": issuer.endpoint,
    }
    clouds.use(variables, monkeypatch, tmp_path)
    with s3.Mock(lambda request: (404, {}, b"")) as store:
        store.options = {"gcs_endpoint": store.endpoint, "azure_endpoint": store.endpoint}
        yield store


def tokens_sent(store, uri, session=None, **options):
    store.requests.clear()
    session = session or lakedex.Session(storage_options=store.options | options)
    with pytest.raises(lakedex.NotFoundError):
        session.open(uri)
    return {r.headers.get("authorization", "").removeprefix("Bearer ") for r in store.requests}


@pytest.fixture
def google_file(issuer, monkeypatch, tmp_path):
    def write(content):
        path = tmp_path / "google.json"
        path.write_text(json.dumps({"token_uri": f"{issuer.endpoint}/token"} | content))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
        return path

    return write


# ---- Google ----


def decode(text):
    return base64.urlsafe_b64decode(text + "==")


def test_a_service_accounts_key_signs_an_assertion(store, issuer, google_file, tmp_path):
    def openssl(*words, **options):
        words = [require_program("openssl"), *words]
        return subprocess.run(words, check=True, capture_output=True, cwd=tmp_path, **options)

    openssl("genpkey", "-algorithm", "RSA", "-out", "key.pem")
    key = (tmp_path / "key.pem").read_text()
    google_file({"type": "service_account", "client_email": "a@b.invalid", "private_key": key})
    assert tokens_sent(store, GOOGLE) == {"t1"}
    form = form_of(issuer.requests[0])
    assert form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
    header, claims, signature = form["assertion"].split(".")
    signed = openssl("dgst", "-sha256", "-sign", "key.pem", input=f"{header}.{claims}".encode())
    assert (json.loads(decode(header))["alg"], decode(signature)) == ("RS256", signed.stdout)
    claims = json.loads(decode(claims))
    assert (claims["iss"], claims["exp"] - claims["iat"]) == ("a@b.invalid", 3600)
    assert abs(claims["iat"] - time.time()) < 600


def test_googles_sources_in_order(store, issuer, google_file, monkeypatch, tmp_path):
    with pytest.raises(lakedex.InvalidArgumentError, match="NO_GCE_CHECK"):
        tokens_sent(store, GOOGLE)
    monkeypatch.delenv("NO_GCE_CHECK")
    with pytest.raises(lakedex.InvalidArgumentError, match="needs credentials"):
        tokens_sent(store, GOOGLE, credentials="keys")
    assert tokens_sent(store, GOOGLE, credentials="none") == {""}
    assert tokens_sent(store, GOOGLE) == {"t1"}
    assert issuer.requests[0].headers["metadata-flavor"] == "Google"

    (folder := tmp_path / ".config/gcloud").mkdir(parents=True)
    login = USER | {"token_uri": issuer.endpoint, "client_id": "login"}
    text = json.dumps(login, indent=2).replace("\n", "\r\n")
    (folder / "application_default_credentials.json").write_text(text, encoding="utf-8-sig")
    assert tokens_sent(store, GOOGLE) == {"t2"}
    google_file(USER)
    assert tokens_sent(store, GOOGLE) == {"t3"}
    assert [form_of(request)["client_id"] for request in issuer.requests[1:]] == ["login", "gcloud"]
    assert form_of(issuer.requests[2])["refresh_token"] == "hush-refresh"
    assert tokens_sent(store, GOOGLE, gcs_token="given") == {"given"}


def test_an_emulator_does_not_get_the_users_token(store, issuer, google_file, monkeypatch):
    google_file(USER)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", urlsplit(store.endpoint).netloc)
    assert tokens_sent(store, GOOGLE, lakedex.Session()) == {""}
    assert issuer.requests == []


@pytest.mark.parametrize("source", ["file", "url"])
def test_a_workload_identity_impersonates_an_account(source, store, issuer, google_file, tmp_path):
    (tmp_path / "subject").write_text("outside\n")
    sources = {
        "file": {"file": str(tmp_path / "subject")},
        "url": {
            "url": f"{issuer.endpoint}/subject?for=google",
            "headers": {"Metadata": "True"},
            "format": {"type": "json", "subject_token_field_name": "access_token"},
        },
    }
    google_file(
        {
            "type": "external_account",
            "audience": "pool",
            "subject_token_type": "jwt",
            "credential_source": sources[source],
            "service_account_impersonation_url": f"{issuer.endpoint}/a:generateAccessToken",
        }
    )
    assert tokens_sent(store, GOOGLE) == {f"t{len(issuer.requests)}"}
    exchange, impersonation = issuer.requests[-2:]
    assert form_of(exchange)["subject_token"] == {"file": "outside", "url": "t1"}[source]
    assert impersonation.headers["authorization"] == f"Bearer t{len(issuer.requests) - 1}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"type": "service_account", "client_email": "a", "private_key": "hush"}, "RSA key"),
        ({"type": "authorized_user", "client_id": "hush"}, "lacks client_secret"),
        ({"type": "hush"}, "its type is not"),
        ({"type": "external_account", "credential_source": {"executable": "hush"}}, "a file or"),
        (USER, "400 invalid_grant"),
        ('{"private_key": "hush', "not valid JSON"),
    ],
)
def test_a_bad_file_is_named_but_not_shown(content, cause, cli, store, issuer, google_file):
    path = google_file(content if isinstance(content, dict) else {})
    if isinstance(content, str):
        path.write_text(content)
    refusal = {"error": "invalid_grant", "error_description": "hush-refresh is revoked"}
    issuer.answer = lambda request: json_reply(refusal, 400)
    done = cli("info", GOOGLE, f"--storage=gcs_endpoint={store.endpoint}", status=None)
    assert cause in done.stderr
    assert str(path) in done.stderr
    assert "hush" not in done.stderr + done.stdout


def test_a_files_content_in_place_of_its_path_is_not_shown(cli, store, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", json.dumps(USER))
    done = cli("info", GOOGLE, f"--storage=gcs_endpoint={store.endpoint}", status=None)
    assert "path" in done.stderr
    assert "hush" not in done.stderr + done.stdout


# ---- Azure ----


def test_azures_sources_in_order(store, issuer, monkeypatch, tmp_path):
    token = json.dumps({"accessToken": "cli", "expires_on": int(time.time()) + 3600})
    (tmp_path / "az").write_text(f"#!/bin/sh\necho '{token}'\n")
    (tmp_path / "az").chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(lakedex.InvalidArgumentError, match="AZURE_TOKEN_CREDENTIALS"):
        tokens_sent(store, AZURE)
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "dev")
    assert tokens_sent(store, AZURE) == {"cli"}
    monkeypatch.delenv("AZURE_TOKEN_CREDENTIALS")
    with pytest.raises(lakedex.InvalidArgumentError, match="needs credentials"):
        tokens_sent(store, AZURE, credentials="keys")
    assert issuer.requests == []
    issuer.answer = lambda request: json_reply({"error": "invalid_request"}, 400)
    assert tokens_sent(store, AZURE) == {"cli"}
    issuer.answer = issuer.serve

    def next_request():
        assert tokens_sent(store, AZURE) == {f"t{len(issuer.requests)}"}
        return issuer.requests[-1]

    monkeypatch.setenv("AZURE_CLIENT_ID", "client")
    request = next_request()
    assert (request.headers["metadata"], form_of(request)["client_id"]) == ("true", "client")
    assert form_of(request)["resource"] == "https://storage.azure.com/"
    monkeypatch.setenv("IDENTITY_ENDPOINT", f"{issuer.endpoint}/app")
    monkeypatch.setenv("IDENTITY_HEADER", "pass")
    assert next_request().headers["x-identity-header"] == "pass"
    (tmp_path / "federated").write_text("outside\n")
    monkeypatch.setenv("AZURE_FEDERATED_TOKEN_FILE", str(tmp_path / "federated"))
    monkeypatch.setenv("AZURE_TENANT_ID", "tenant")
    assert form_of(next_request())["client_assertion"] == "outside"
    monkeypatch.setenv("AZURE_CLIENT_SECRET", "a+b &c")
    request = next_request()
    assert request.path == "/tenant/oauth2/v2.0/token"
    assert form_of(request) == {
        "grant_type": "client_credentials",
        "client_id": "client",
        "client_secret": "a+b &c",
        "scope": "https://storage.azure.com/.default",
    }
    monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", "sv=1&sig=a")
    assert tokens_sent(store, AZURE) == {""}
    assert all(request.path.endswith("sv=1&sig=a") for request in store.requests)
    assert tokens_sent(store, AZURE, azure_token="given") == {"given"}


# ---- Both ----


@pytest.fixture(params=[GOOGLE, AZURE])
def uri(request, google_file, monkeypatch):
    google_file(USER)
    for name in ("AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"):
        monkeypatch.setenv(name, "a")
    return request.param


def test_a_token_is_kept_until_it_is_refused(uri, store):
    session = lakedex.Session(storage_options=store.options)
    assert tokens_sent(store, uri, session) == tokens_sent(store, uri, session) == {"t1"}
    store.answer = lambda r: (401 if r.headers["authorization"].endswith("t1") else 404, {}, b"")
    assert tokens_sent(store, uri, session) == {"t1", "t2"}
    store.answer = lambda r: json_reply({"message": f"not {r.headers['authorization']}"}, 401)
    with pytest.raises(lakedex.Error, match=r"401.*check the credentials") as caught:
        session.open(uri)
    assert "Bearer" not in str(caught.value)


def test_a_token_is_renewed_before_it_expires(uri, store, issuer):
    session, issuer.lifetime = lakedex.Session(storage_options=store.options), 1
    last = max(tokens_sent(store, uri, session))
    issuer.lifetime = 3600
    time.sleep(1.1)
    assert last not in tokens_sent(store, uri, session)
