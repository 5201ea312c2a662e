"""Reads one request a line, and prints what a framework and json.loads find, or null if one rejects it."""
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


def environ(method: str, query: str, kind: str, body: bytes) -> dict[str, object]:
    return {"REQUEST_METHOD": method, "QUERY_STRING": query, "CONTENT_TYPE": kind,
            "CONTENT_LENGTH": str(len(body)), "wsgi.input": io.BytesIO(body)}


def read_tornado(method: str, query: str, kind: str, body: bytes) -> tuple[Pairs, Pairs]:
    r = httputil.HTTPServerRequest(method, "/?" + query, headers=httputil.HTTPHeaders({"Host": "a.test"}))
    if body:
        httputil.parse_body_arguments(kind, body, r.body_arguments, r.files)
    in_query, in_form = ([(name, value.decode(errors="replace")) for name, values in found.items() for value in values]
                         for found in (r.query_arguments, r.body_arguments))
    return in_query, [*in_form, *r.files.items()]


def read_bottle(method: str, query: str, kind: str, body: bytes) -> tuple[Pairs, Pairs]:
    r = bottle.BaseRequest(environ(method, query, kind, body))
    return r.query.allitems(), r.POST.allitems()


def read_flask(method: str, query: str, kind: str, body: bytes) -> tuple[Pairs, Pairs]:
    r = flask.Request(environ(method, query, kind, body))
    return r.args.items(multi=True), [*r.form.items(multi=True), *r.files.items(multi=True)]


def grouped(pairs: Pairs) -> dict[str, list[object]]:
    found: dict[str, list[object]] = {}
    for name, value in pairs:
        found.setdefault(name, []).append(value if isinstance(value, str) else {})
    return found


logging.disable()
read = {"tornado": read_tornado, "bottle": read_bottle, "flask": read_flask}[sys.argv[1]]
for line in sys.stdin:
    sent = json.loads(line)
    content = base64.b64decode(sent["body"])
    try:
        # A WSGI server hands over the bytes of the head as Latin-1.
        in_query, in_form = read(*(sent[key].encode().decode("latin-1") for key in ("method", "query", "type")), content)
        document = json.loads(content) if content and "json" in sent["type"].partition(";")[0].lower() else None
        print(json.dumps({"query": grouped(in_query), "form": grouped(in_form), "json": document}, allow_nan=False), flush=True)
    except Exception:
        print("null", flush=True)
