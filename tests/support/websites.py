"""Web servers on loopback, and a resolver that knows only them."""

import contextlib
import gzip
import http.server
import ipaddress
import json
import socket
import threading
from urllib.parse import parse_qsl, urlsplit

CSV = b"port,tonnes\nOslo,3\nBergen,4\n"


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        url = urlsplit(self.path)
        query, site = dict(parse_qsl(url.query)), self.server
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers:
            sent += (piece := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2])
            if not piece:
                break
        site.seen.append((self.command, self.path, self.headers, sent))
        status, headers, body = int(query.get("status", 200)), [], CSV
        match url.path:
            case "/echo":
                body = json.dumps([self.command, self.path, sent.decode()]).encode()
            case "/redirect":
                status = int(query.get("status", 302))
                headers = [("Location", query.get("to", self.path))]
            case "/cookies":
                headers = [("Set-Cookie", "a=1; Expires=Fri, 01 Jan 2100 00:00:00 GMT")]
                headers += [("Set-Cookie", "b=2")]
                body = self.headers.get("Cookie", "").encode()
            case "/packed" | "/packed.csv.gz":
                headers = [("Content-Encoding", "gzip")]
                body = gzip.compress(bytes(int(query["size"])) if query else CSV, 1)
            case "/latin":
                headers, body = [("Content-Type", "text/plain; charset=latin-1")], b"Troms\xf8"
            case "/meet":
                site.meeting.wait(60)
            case "/hang":
                site.is_closing.wait()
            case "/raw":
                self.close_connection = True
                return self.wfile.write(site.raw)
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class _Site(http.server.ThreadingHTTPServer):
    def server_bind(self):
        """The usual one looks the machine's name up."""
        self.socket.bind(self.server_address)

    def handle_error(self, *_):
        """A client that gives up is no fault."""


@contextlib.contextmanager
def website(address="127.0.0.1", port=0, tls=None):
    """`seen` has the requests that it got. /raw answers with the bytes of `raw`."""
    with _Site((address, port), _Handler) as site:
        site.port = site.socket.getsockname()[1]
        site.host = f"{address}:{site.port}"
        site.url = f"http://{site.host}"
        site.seen, site.is_closing, site.meeting = [], threading.Event(), threading.Barrier(2)
        if tls:
            site.socket = tls.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=[0.005], daemon=True).start()
        try:
            yield site
        finally:
            site.is_closing.set()
            site.shutdown()


def only_loopback(monkeypatch):
    """Return the resolver's table, from a name to a function that gives its addresses.

    No real resolver is asked, and no other address is reached, even if capsand's guards are gone.
    """
    names, connect = {}, socket.socket.connect

    def getaddrinfo(name, port, *_, **__):
        name = name.decode() if isinstance(name, bytes) else name
        if name not in names and not name.startswith("127.0.0."):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        found = names[name]() if name in names else [name]
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, port)) for each in found]

    def connect_on_loopback(self, address):
        assert self.family == socket.AF_UNIX or ipaddress.ip_address(address[0]).is_loopback
        return connect(self, address)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    monkeypatch.setattr(socket.socket, "connect", connect_on_loopback)
    return names
