"""The services that give out credentials, played by one server on loopback."""

import json
import time
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from .memory_s3 import element
from .s3 import Mock

ROLES = "/latest/meta-data/iam/security-credentials/"


def moment(seconds):
    """That many seconds from now."""
    return datetime.fromtimestamp(time.time() + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def form_of(request):
    return dict(parse_qsl(request.body.decode() or urlsplit(request.path).query))


def key_id_of(request):
    return request.headers["authorization"].partition("Credential=")[2].partition("/")[0]


def json_reply(value, status=200):
    return status, {"content-type": "application/json"}, json.dumps(value).encode()


class AwsServices(Mock):
    """Each key's id tells where it came from, and for a role what it was assumed with."""

    def __init__(self):
        self.lifetime, self.suffix = 3600, ""
        super().__init__(self.serve)

    def keys(self, name):
        keys = {"AccessKeyId": name + self.suffix, "SecretAccessKey": "hush-secret"}
        return keys | {"Expiration": moment(self.lifetime)}

    def serve(self, request):
        path, headers = urlsplit(request.path).path, request.headers
        if path == "/latest/api/token":
            return 200, {}, b"pass"
        if path == ROLES:
            return 200, {}, b"role"
        if path in (f"{ROLES}role", "/container"):
            name = "instance" if path != "/container" else f"container.{headers['authorization']}"
            return json_reply(self.keys(name) | {"Token": "hush-token", "Code": "Success"})
        if path == "/token":
            assert json.loads(request.body)["refreshToken"] == "hush-refresh"
            return json_reply({"accessToken": "fresh", "expiresIn": 3600, "refreshToken": "next"})
        if path == "/federation/credentials":
            form, expiration = form_of(request), int(time.time() + self.lifetime) * 1000
            name = (
                f"sso.{form['account_id']}.{form['role_name']}.{headers['x-amz-sso_bearer_token']}"
            )
            keys = {"accessKeyId": name, "secretAccessKey": "hush", "sessionToken": "hush-token"}
            return json_reply({"roleCredentials": keys | {"expiration": expiration}})
        form = form_of(request)
        action, source = form["Action"], form.get("WebIdentityToken") or key_id_of(request)
        parts = [form["RoleArn"].rpartition("/")[2], form.get("ExternalId"), source]
        keys = element(
            "Credentials", SessionToken="hush", **self.keys(".".join(filter(None, parts)))
        )
        return 200, {}, element(f"{action}Response", element(f"{action}Result", keys)).encode()
