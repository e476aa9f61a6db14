"""REST catalogs on loopback, for what no server at hand does: OAuth, vending and Paimon's protocol.

The tests run pyiceberg and pypaimon against these too.
"""

import json
import threading
import time
import uuid
from urllib.parse import parse_qsl, unquote, urlsplit

from . import s3

CLIENT, CLIENT_SECRET = "indexer", "s3cr3t+of/the:client&"


class Catalog(s3.Mock):
    """Lets in the bearers of `tokens`, or everyone while that is None.

    `edit(kind, reply)` may change a reply before it is sent.
    """

    def __init__(self, prefix, tls=None):
        self.prefix, self.tokens, self.lifetime, self.grants = prefix, None, 3600, []
        self.defaults, self.overrides = {}, {"prefix": prefix}
        self.edit = lambda kind, reply: None
        self.lock = threading.RLock()
        super().__init__(self.serve, tls)

    def reply(self, kind, body, status=200):
        body = json.loads(json.dumps(body))
        self.edit(kind, body)
        return status, {"content-type": "application/json"}, json.dumps(body).encode()

    def grant(self, form):
        self.grants.append(form)
        if (form.get("client_id"), form.get("client_secret")) != (CLIENT, CLIENT_SECRET):
            words = f"no client has the secret {form.get('client_secret')}"
            return self.reply("error", {"error": "invalid_client", "error_description": words}, 401)
        self.tokens.add(token := f"granted-{uuid.uuid4()}")
        body = {"access_token": token, "token_type": "bearer", "expires_in": self.lifetime}
        return self.reply("grant", body)

    def serve(self, request):
        parts = urlsplit(request.path).path.split("/")[1:]
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        with self.lock:
            if parts[-1] == "tokens":
                return self.grant(dict(parse_qsl(request.body.decode())))
            if self.tokens is not None and token not in self.tokens:
                return self.error(401, f"the token {token} is not known")
            if parts == ["v1", "config"]:
                config = {"defaults": self.defaults, "overrides": self.overrides}
                return self.reply("config", config)
            base = ["v1", *self.prefix.split("/")]
            if parts[: len(base)] != base:
                return self.error(404, "no such route")
            return self.route(request, *map(unquote, parts[len(base) :]))

    def count(self, ending, method="GET"):
        paths = (urlsplit(each.path).path for each in self.requests if each.method == method)
        return sum(path.endswith(ending) for path in paths)


class IcebergCatalog(Catalog):
    """Serves the stock tables in `tables`, by their names' parts. `vend()` adds to each reply."""

    def __init__(self, tls=None):
        self.tables, self.vend = {}, dict
        super().__init__("catalogs/main%7Cone", tls)

    def error(self, status, message, type="RESTException"):
        error = {"message": message, "type": type, "code": status}
        return self.reply("error", {"error": error}, status)

    def route(self, request, *parts):
        if len(parts) != 4 or parts[::2] != ("namespaces", "tables") or request.method != "GET":
            return self.error(404, "no such route")
        table = self.tables.get((*parts[1].split("\x1f"), parts[3]))
        if not table:
            return self.error(404, f"Table does not exist: {parts[3]}", "NoSuchTableException")
        body = {
            "metadata-location": table.metadata_location,
            "metadata": json.loads(table.metadata.model_dump_json()),
        }
        wants = "vended-credentials" in request.headers.get("x-iceberg-access-delegation", "")
        return self.reply("table", {**body, **(self.vend() if wants else {})})


class PaimonCatalog(Catalog):
    """Manages one stock table as db.docs, and alone knows its newest snapshot and schema.

    Their files are written one commit late, or by `flush`. `before_commit()` runs once.
    """

    def __init__(self, stock):
        self.stock, self.id, self.path, self.is_external = stock, "first", str(stock.path), False
        self.snapshot = stock.snapshot() if stock.version else None
        self.schema = json.loads(max(stock.path.glob("schema/schema-*")).read_text())
        self.before_commit, self.vend = lambda: None, dict
        super().__init__("warehouse-1")

    def error(self, status, message, resource=None):
        body = {"message": message, "resourceType": resource, "resourceName": "", "code": status}
        return self.reply("error", body, status)

    def write(self, name, content):
        (self.stock.path / name).parent.mkdir(exist_ok=True)
        (self.stock.path / name).write_text(json.dumps(content))

    def flush(self):
        self.write(f"schema/schema-{self.schema['id']}", self.schema)
        if self.snapshot and not self.is_external:
            self.write(f"snapshot/snapshot-{self.snapshot['id']}", self.snapshot)

    def describe(self):
        names = ("fields", "partitionKeys", "primaryKeys", "options", "comment")
        body = {"id": self.id, "database": "db", "name": "docs", "path": self.path}
        body |= {"isExternal": self.is_external, "schemaId": self.schema["id"]}
        return self.reply("table", {**body, "schema": {n: self.schema.get(n) for n in names}})

    def alter(self, changes):
        self.flush()
        options = dict(self.schema["options"])
        for change in changes:
            if change["action"] == "setOption":
                options[change["key"]] = change["value"]
            else:
                assert change["action"] == "removeOption"
                options.pop(change["key"], None)
        self.schema = {**self.schema, "id": self.schema["id"] + 1, "options": options}
        return 200, {}, b""

    def commit(self, body):
        if body["tableId"] != self.id or self.is_external:
            return self.error(404, "no such table", "TABLE")
        last = self.snapshot or {"id": 0}
        follows = body["snapshot"]["id"] == last["id"] + 1
        if not follows or body.get("baseSnapshotUuid") != last.get("uuid"):
            return self.reply("commit", {"success": False})
        self.flush()
        self.snapshot = body["snapshot"]
        return self.reply("commit", {"success": True})

    def serve(self, request):
        if request.path.endswith("/commit"):
            hook, self.before_commit = self.before_commit, lambda: None
            hook()
        return super().serve(request)

    def route(self, request, *parts):
        if parts[:1] != ("databases",):
            return self.error(404, "no such route")
        if parts[1:4] != ("db", "tables", "docs"):
            return self.error(404, f"Table {parts[-1]} does not exist", "TABLE")
        match request.method, parts[4:]:
            case "GET", ():
                return self.describe()
            case "POST", ():
                return self.alter(json.loads(request.body)["changes"])
            case "POST", ("commit",):
                return self.commit(json.loads(request.body))
            case "GET", ("snapshot",) if self.snapshot:
                counts = ("recordCount", "fileSizeInBytes", "fileCount", "lastFileCreationTime")
                inner = {"snapshot": self.snapshot, **dict.fromkeys(counts, 0)}
                return self.reply("snapshot", {"snapshot": inner})
            case "GET", ("snapshot",):
                return self.error(404, "No Snapshot", "SNAPSHOT")
            case "GET", ("token",):
                return self.reply("token", self.vend())
        return self.error(404, "no such route")


def in_millis(seconds):
    """That many seconds from now."""
    return int((time.time() + seconds) * 1000)


def damaged_copies(value):
    """The JSON value with one member at a time left out or of another type, but for long lists."""
    items = value.items() if isinstance(value, dict) else list(enumerate(value))[:2]
    for key, inner in items:
        others = [None, -1, "", "x\0y", [], {}, [None]]
        if isinstance(inner, (dict, list)):
            others += damaged_copies(inner)
        for other in others:
            copy = value.copy()
            copy[key] = other
            yield copy
