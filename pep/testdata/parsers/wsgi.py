"""Reads one request a line, and prints the names and values that a framework finds, or null if it rejects it."""
import base64
import io
import json
import logging
import sys
from collections.abc import Iterable

import bottle
import flask
from tornado import httputil

Pairs = Iterable[tuple[str, object]]


def environ(query: str, kind: str, body: bytes) -> dict[str, object]:
    return {"REQUEST_METHOD": "POST", "QUERY_STRING": query, "CONTENT_TYPE": kind,
            "CONTENT_LENGTH": str(len(body)), "wsgi.input": io.BytesIO(body)}


def read_tornado(query: str, kind: str, body: bytes) -> Pairs:
    r = httputil.HTTPServerRequest("POST", "/?" + query, headers=httputil.HTTPHeaders({"Host": "a.test"}))
    httputil.parse_body_arguments(kind, body, r.arguments, r.files)
    return [(k, v.decode("latin-1")) for k, vs in r.arguments.items() for v in vs] + list(r.files.items())


def read_bottle(query: str, kind: str, body: bytes) -> Pairs:
    r = bottle.BaseRequest(environ(query, kind, body))
    return [*r.query.allitems(), *r.POST.allitems()]


def read_flask(query: str, kind: str, body: bytes) -> Pairs:
    r = flask.Request(environ(query, kind, body))
    found = [pair for source in (r.args, r.form, r.files) for pair in source.items(multi=True)]
    return found + list((r.get_json(silent=True) or {}).items())


logging.disable()
read = {"tornado": read_tornado, "bottle": read_bottle, "flask": read_flask}[sys.argv[1]]
for line in sys.stdin:
    sent = json.loads(line)
    try:
        pairs = read(sent["query"], sent["type"], base64.b64decode(sent["body"]))
        print(json.dumps([[k, v if isinstance(v, str) else "(not text)"] for k, v in pairs]), flush=True)
    except Exception:
        print("null", flush=True)
