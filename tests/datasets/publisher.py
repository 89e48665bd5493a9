"""A stand-in for the publishers' hosts, on loopback."""

import io
import zipfile
from http.server import BaseHTTPRequestHandler


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def half(content, stated=True):
    def reply(handler):
        handler.send(content[: len(content) // 2], len(content) if stated else None)

    return reply


def silence(handler):
    handler.server.closing.wait(30)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        replies = self.server.replies[self.path] or [404]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if callable(reply):
            reply(self)
        elif isinstance(reply, int):
            self.send_error(reply)
        else:
            self.send(reply, len(reply))

    def send(self, content, length):
        self.send_response(200)
        if length is not None:
            self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
