#!/usr/bin/env python3
"""Serve the ClickHouse engine in chdb over HTTP on loopback, for tests.

Usage: clickhouse.py PORT DATA_DIR

chdb runs SQL in-process and cannot listen, so this stands in for the server's
HTTP handler alone: the statement, the database, settings as parameters, and
errors as "Code: N. ...". It runs one statement at a time and has no users.
"""

import os
import re
import signal
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from chdb.session import Session

INSERT = re.compile(r"(INSERT\s.*)\sFORMAT\s+(\w+)\s*", re.DOTALL)


def literal(text):
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


class Engine:
    def __init__(self, path):
        self.session = Session(path)
        self.lock = threading.Lock()
        self.database, self.settings = None, {}

    def run(self, parameters, body):
        database = parameters.pop("database", "default")
        statement = parameters.pop("query", None)
        parameters.pop("wait_end_of_query", None)  # replies are always buffered
        with self.lock:
            self.configure(database, parameters)
            if statement is not None and body:
                return self.insert(statement, body)
            statement = statement or body.decode()
            if statement.startswith("DROP DATABASE"):
                self.database = None
            return self.query(statement)

    def configure(self, database, settings):
        """Change only what differs from the last request, as each step is a query."""
        if database != self.database:
            self.session.query("USE `" + database.replace("`", "``") + "`")
            self.database = database
        if settings != self.settings:
            changes = {name: "DEFAULT" for name in self.settings}
            changes.update({name: literal(value) for name, value in settings.items()})
            self.session.query("SET " + ", ".join(f"{name} = {value}" for name, value in changes.items()))
            self.settings = settings

    def query(self, statement):
        result = self.session.query(statement, "TabSeparated")
        return result.bytes() if result else b""

    def insert(self, statement, data):
        head, data_format = INSERT.fullmatch(statement).groups()
        with tempfile.NamedTemporaryFile() as file:
            file.write(data)
            file.flush()
            return self.query(f"{head} FROM INFILE {literal(file.name)} FORMAT {data_format}")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        parameters = dict(parse_qsl(urlsplit(self.path).query))
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:  # the client died, and the server would store nothing
            self.close_connection = True
        elif not body and "query" not in parameters:
            self.reply(200, b"Ok.\n")
        else:
            try:
                status, reply = 200, self.server.engine.run(parameters, body)
            except Exception as error:
                status, reply = 500, str(error).encode()
            self.reply(status, reply)

    do_GET = do_POST

    def reply(self, status, body):
        try:
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
        except ConnectionError:
            self.close_connection = True

    def log_message(self, *_):
        pass


def main():
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    engine = Engine(sys.argv[2])
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler, bind_and_activate=False)
    server.engine, server.request_queue_size = engine, 128
    server.server_bind()
    server.server_activate()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: os._exit(0))  # tables are durable, and merges need not finish
    server.serve_forever()


if __name__ == "__main__":
    main()
