"""The chain of AWS credentials, beside botocore's. Every service is a mock on loopback."""

import hashlib
import json
import shlex
import sys

import pytest

import lakedex
from support import s3
from support.identity import AwsServices, key_id_of, moment
from support.memory_s3 import bucket_fixture  # noqa: F401
from support.peers import require_module
from support.tables import make_rows

botocore_session = require_module("botocore.session")
botocore_auth = require_module("botocore.auth")
botocore_request = require_module("botocore.awsrequest")
botocore_credentials = require_module("botocore.credentials")

URI, ROLE = "s3://lake/t", "arn:aws:iam::123456789012:role/"
PROGRAM = "printf %s " + shlex.quote(
    json.dumps({"Version": 1, "AccessKeyId": "process", "SecretAccessKey": "hush x"})
)
SSO = "sso_account_id = 12\nsso_role_name = reader\n"
PORTAL = "sso_region = eu-west-1\nsso_start_url = https://start.invalid\n"


def keys(name):
    return f"aws_access_key_id = {name}\naws_secret_access_key = hush\n"


# In the chain's order: the key that each gives, and its variables, config and credentials file.
SOURCES = {
    "variables": ({"AWS_ACCESS_KEY_ID": "variables", "AWS_SECRET_ACCESS_KEY": "hush"}, "", ""),
    "first.base": ({}, f"role_arn = {ROLE}first\nsource_profile = base\n", ""),
    "web.identity": (
        {"AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": f"{ROLE}web"},
        "",
        "",
    ),
    "sso.12.reader.saved": ({}, SSO + PORTAL, ""),
    "shared": ({}, "", keys("shared")),
    "process": ({}, f"credential_process = {PROGRAM}\n", ""),
    "config": ({}, keys("config"), ""),
    "container.pass": (
        {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": "{endpoint}/container",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN": "pass",
        },
        "",
        "",
    ),
    "instance": ({}, "", ""),
}


@pytest.fixture(autouse=True)
def services(bucket, monkeypatch, tmp_path):
    bucket.write_rows("t/rows.parquet", make_rows(10))
    (tmp_path / ".aws/sso/cache").mkdir(parents=True)
    (tmp_path / "token").write_text("identity")
    monkeypatch.chdir(tmp_path)
    for provider in ("credentials.SSOProvider", "tokens.SSOTokenProvider"):  # They keep HOME.
        cache = str(tmp_path / ".aws/sso/cache")
        monkeypatch.setattr(f"botocore.{provider}._SSO_TOKEN_CACHE_DIR", cache)
    with AwsServices() as services:
        monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", services.endpoint)
        monkeypatch.setenv("AWS_ENDPOINT_URL", services.endpoint)
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", bucket.endpoint)
        monkeypatch.setenv("BOTO_CONFIG", "absent")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-3")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
            monkeypatch.delenv(name)
        yield services


@pytest.fixture
def aws(tmp_path):
    return tmp_path / ".aws"


def save_login(aws, name, lifetime=3600):
    path = aws / "sso/cache" / f"{hashlib.sha1(name.encode()).hexdigest()}.json"
    client = {"clientId": "a", "clientSecret": "hush", "registrationExpiresAt": moment(9999)}
    login = {"accessToken": "saved", "refreshToken": "hush-refresh", "expiresAt": moment(lifetime)}
    path.write_text(json.dumps(login | client))
    return path


def our_key(bucket, **options):
    bucket.requests.clear()
    assert lakedex.Session(storage_options=options).open(URI).info()["rows"] == 10
    (name,) = set(map(key_id_of, bucket.requests))
    return name


def botocores_key(profile=None):
    session = botocore_session.Session(profile=profile)
    return session.get_credentials().get_frozen_credentials().access_key


@pytest.mark.parametrize("first", SOURCES)
def test_each_source_comes_before_all_that_follow_it(first, bucket, services, aws, monkeypatch):
    present = list(SOURCES.values())[list(SOURCES).index(first) :]
    for variables, _, _ in present:
        for name, value in variables.items():
            monkeypatch.setenv(name, value.format(endpoint=services.endpoint))
    (aws / "config").write_text("[default]\n" + "".join(source[1] for source in present))
    shared = "".join(source[2] for source in present)
    (aws / "credentials").write_text(f"[base]\n{keys('base')}[default]\n{shared}")
    save_login(aws, "https://start.invalid")
    assert our_key(bucket) == first
    is_fetched = first not in ("variables", "shared", "process", "config")
    assert bool(services.requests) == is_fetched
    assert botocores_key() == first


PROFILES = {
    "b.outside.a.base": f"role_arn = {ROLE}b\nsource_profile = a\nexternal_id = outside\n"
    f"[profile a]\nrole_arn = {ROLE}a\nsource_profile = base\n[profile base]\n{keys('base')}",
    "a.own": f"role_arn = {ROLE}a\nsource_profile = work\n{keys('own')}",
    "a.variables": f"role_arn = {ROLE}a\ncredential_source = Environment\n",
    "a.instance": f"role_arn = {ROLE}a\ncredential_source = Ec2InstanceMetadata\n",
    "a.process": f"role_arn = {ROLE}a\nsource_profile = p\n"
    f"[profile p]\ncredential_process={PROGRAM}",
    "a.identity": f"role_arn = {ROLE}a\nweb_identity_token_file = token\n",
    "sso.12.reader.saved": f"{SSO}sso_session = company\n[sso-session company]\n{PORTAL}",
}


@pytest.mark.parametrize("name", PROFILES)
def test_a_chosen_profile_comes_before_the_variables(name, bucket, aws, monkeypatch):
    for variable, value in SOURCES["variables"][0].items():
        monkeypatch.setenv(variable, value)
    (aws / "config").write_text(f"[profile work]\n{PROFILES[name]}")
    save_login(aws, "company")
    assert our_key(bucket, profile="work") == botocores_key("work") == name
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert our_key(bucket) == botocores_key() == "variables"


def test_botocore_signs_the_request_for_a_role_alike(bucket, services, aws):
    (aws / "config").write_text(f"[default]\n{PROFILES['a.own']}".replace("work", "default"))
    our_key(bucket)
    (sent,) = services.requests
    names = sent.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0]
    headers = {name: sent.headers[name] for name in names.split(";")}
    request = botocore_request.AWSRequest("POST", services.endpoint, headers, data=sent.body)
    request.context["timestamp"] = headers["x-amz-date"]
    auth = botocore_auth.SigV4Auth(
        botocore_credentials.Credentials("own", "hush"), "sts", "eu-west-3"
    )
    text = auth.string_to_sign(request, auth.canonical_request(request))
    assert sent.headers["authorization"].endswith(auth.signature(text, request))


def test_an_old_login_is_refreshed_and_saved_for_its_owner_alone(bucket, aws):
    (aws / "config").write_text(f"[default]\n{PROFILES['sso.12.reader.saved']}")
    path = save_login(aws, "company", lifetime=-5)
    assert our_key(bucket) == botocores_key() == "sso.12.reader.fresh"
    assert json.loads(path.read_text())["refreshToken"] == "next"
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "save",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", " \n\n# note\n").replace(" = ", "\t=").encode(),
        lambda text: text.replace("[profile a]", '[ profile "a" ] ; note').rstrip().encode(),
    ],
    ids=["windows", "blanks", "quoted"],
)
def test_files_as_people_save_them(save, bucket, aws, tmp_path):
    text = f"[default]\nrole_arn = {ROLE}b\nsource_profile = a\n[profile a]\n"
    (aws / "config").write_bytes(save(text + PROFILES["a.identity"]))
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfidentity\r\n")
    assert our_key(bucket) == "b.a.identity"


def test_a_session_fetches_keys_once_and_again_when_they_are_refused(bucket, services):
    session = lakedex.Session()
    tables = [session.open(URI) for _ in range(3)]
    assert len(services.requests) == 3  # A token, the role's name, its keys.
    services.suffix = ".new"
    bucket.answer = lambda request: (
        bucket.serve(request)
        if key_id_of(request) == "instance.new"
        else s3.error_reply(400, "ExpiredToken")
    )
    assert tables[0].build_index("id")["committed"]
    assert len(services.requests) == 6


def test_the_instance_is_asked_directly_and_only_if_allowed(bucket, services, monkeypatch):
    with s3.Mock(bucket.serve) as proxy:
        monkeypatch.setenv("http_proxy", proxy.endpoint)
        assert lakedex.Session().open(URI).info()["rows"] == 10
    assert all(request.path.startswith(bucket.endpoint) for request in proxy.requests)
    assert len(services.requests) == 3
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "TRUE")
    for choice in ("auto", "instance"):
        with pytest.raises(lakedex.InvalidArgumentError, match="AWS_EC2_METADATA_DISABLED"):
            our_key(bucket, credentials=choice)
    assert len(services.requests) == 3


def test_the_instance_may_speak_version_one(bucket, services, monkeypatch):
    services.answer = lambda r: (403, {}, b"") if r.method == "PUT" else services.serve(r)
    assert our_key(bucket) == "instance"
    monkeypatch.setenv("AWS_EC2_METADATA_V1_DISABLED", "true")
    with pytest.raises(lakedex.Error, match="metadata service gave none"):
        our_key(bucket)


def test_the_containers_token_goes_only_to_its_own_service(bucket, services, monkeypatch):
    with s3.Mock(services.serve) as other:
        monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "hush")
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{services.endpoint}/container")
        services.answer = lambda request: (307, {"location": f"{other.endpoint}/container"}, b"")
        with pytest.raises(lakedex.Error, match="not followed"):
            our_key(bucket)
        # libcurl takes this name to loopback by itself, but it is not on the list.
        url = f"http://other.localhost:{other.server_port}/container"
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", url)
        with pytest.raises(lakedex.InvalidArgumentError, match="needs https"):
            our_key(bucket)
    assert other.requests == []


def python(code):
    return f"credential_process = {sys.executable} -Sc {shlex.quote(code)}"


FAILURES = {
    "is in the profile": "aws_secret_access_key = hush",
    "in a circle": f"role_arn = {ROLE}a\nsource_profile = default",
    "needs either a source_profile": f"role_arn = {ROLE}a",
    "has the profile 'absent'": f"role_arn = {ROLE}a\nsource_profile = absent",
    "mfa_serial": f"role_arn = {ROLE}a\nsource_profile = default\nmfa_serial = 1\n{keys('a')}",
    "aws sso login": SSO + PORTAL,
    "failed; run it yourself": python("print('hush'); exit('hush')"),
    "not a valid JSON object": "credential_process = echo hush",
    "more than 1 MiB": "credential_process = yes hush",
    "cannot run": "credential_process = ./absent hush",
    "open quote": "credential_process = echo 'hush",
    "too long": python(
        'print(\'{"Version":1,"AccessKeyId":"a","SecretAccessKey":"%s"}\' % (\'hush\' * 99))'
    ),
    "over 1000 settings": "".join(f"key{number} = hush\n" for number in range(1002)),
    "over 1 MiB": "#" * (1 << 20),
    "UTF-16": "\0",
    "403 InvalidIdentityToken": f"role_arn = {ROLE}a\nweb_identity_token_file = token",
}


@pytest.mark.parametrize("cause", FAILURES)
def test_a_source_that_fails_ends_the_chain_and_shows_no_secret(
    cause, cli, services, aws, tmp_path
):
    (aws / "config").write_text(f"[default]\n{FAILURES[cause]}")
    (tmp_path / "token").write_text("hush")
    services.answer = lambda request: s3.error_reply(403, "InvalidIdentityToken", "not hush")
    done = cli("info", URI, status=None)
    assert done.returncode != 0
    assert cause in done.stderr
    assert "hush" not in done.stderr + done.stdout
    assert not any("latest" in request.path for request in services.requests)
