"""A web site on the loopback interface."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.visits, self.closing = {}, [], threading.Event()

    def serve(self, path, body=b"", status=200, **headers):
        """Put up a page, and return its address. A body that is a function writes the response."""
        self.pages[path] = (body, status, {"content_type": "text/html"} | headers)
        return self.url + path

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.visits.append(self.path)
        body, status, headers = self.server.pages.get(self.path, (b"", 404, {}))
        with suppress(ConnectionError):
            if callable(body):
                return body(self.wfile)
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()
            self.wfile.write(body)
        return None

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
