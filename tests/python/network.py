"""What the tests' crawlers talk to on loopback: a web site, and a cable to Redis."""
import os
import socket
import socketserver
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

HANG_UP = "hang up"
NEVER = "never"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.address = "%s:%d" % self.server_address
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        pass  # the clients are killed at any point

    def close(self):
        self.shutdown()
        self.server_close()


class Website(Server):
    """`pages` gives each path a list of links, a whole body, or ("redirect", PATH). Any other path
    is a 404. `faults` gives a path its next answers: each a status, HANG_UP, NEVER, a temporary
    redirect as ("detour", PATH), or a word to put into the page."""

    def __init__(self, pages):
        self.connections = set()
        super().__init__(PageHandler)
        self.url = f"http://{self.address}"
        self.offsite_url = f"http://localhost:{self.server_address[1]}/offsite"  # by another name
        self.pages = pages
        self.faults = {}
        self.lock = threading.Lock()
        self.log = []
        self.events = {}

    def after(self, count, action):
        """Runs the action before that many further requests have been answered."""
        with self.lock:
            self.events[len(self.log) + count] = action

    def take_log(self):
        """How often each path has been asked for since the last time. The clients must have ended,
        but a killed one's last requests may not have been read yet."""
        with socket.create_connection(self.server_address) as last:
            last.shutdown(socket.SHUT_WR)
            last.recv(1)  # connections are accepted in order
        wait_until(lambda: not self.connections)
        with self.lock:
            log, self.log, self.events = self.log, [], {}
        return Counter(log)

    def process_request(self, connection, address):
        self.connections.add(connection)
        super().process_request(connection, address)

    def shutdown_request(self, connection):
        self.connections.discard(connection)
        super().shutdown_request(connection)


class PageHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with site.lock:
            site.log.append(self.path)
            site.events.pop(len(site.log), lambda: None)()
            fault = site.faults[self.path].pop(0) if site.faults.get(self.path) else None
        page = site.pages.get(self.path)
        if fault == NEVER:
            self.rfile.read()
        elif fault == HANG_UP:
            pass
        elif isinstance(fault, tuple):
            self.answer(302, "", Location=fault[1])
        elif isinstance(fault, int) or page is None:
            self.answer(fault or 404, "")
        elif isinstance(page, tuple):
            self.answer(301, "", Location=page[1])
        elif isinstance(page, list):
            links = "".join(f'<a href="{link}">a</a>' for link in page)
            self.answer(200, f"<html>{fault or ''}{links}")
        else:
            self.answer(200, page)

    do_POST = do_GET

    def answer(self, status, body, **headers):
        self.send_response(status)
        headers["Content-Type"] = "text/xml" if body.startswith("<?xml") else "text/html"
        headers["Content-Length"] = len(body)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def tree(count):
    """The pages from /0 on, each linked from its parent and its children."""
    return {f"/{n}": [f"/{link}" for link in ((n - 1) // 2, 2 * n + 1, 2 * n + 2)
                      if 0 <= link < count]
            for n in range(count)}


class Cable(Server):
    """Leads to the Redis of the environment, unless it is cut."""

    def __init__(self):
        super().__init__(CableHandler)
        self.is_whole = True
        self.ends = set()

    def cut(self):
        self.is_whole = False
        for end in list(self.ends):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.is_whole = True


class CableHandler(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.ends.add(self.request)
        if self.server.is_whole:
            with socket.create_connection(os.environ["BFDEDUP_REDIS"].split(":")) as redis:
                threading.Thread(target=pump, args=[redis, self.request], daemon=True).start()
                pump(self.request, redis)
        self.server.ends.discard(self.request)


def pump(source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
