"""Ways for a server to fail. Each is a route for https.Server."""

import os
import socket
import struct

from ..https import Reply

PAGE = "<!DOCTYPE html><html><body><h1>Please sign in to the guest network</h1></body></html>"
HTML = Reply(PAGE, 200, {"Content-Type": "text/html"})
UNAVAILABLE = Reply(PAGE, 503, {"Content-Type": "text/html"})


def too_many(retry_after=None):
    return Reply("Too many requests", 429, {} if retry_after is None else {"Retry-After": retry_after})


def hang(request):
    request.server.stopping.wait()


def drip(start):
    def route(request):
        request.wfile.write(start)
        while not request.server.stopping.wait(0.05):
            request.wfile.write(b" ")

    return route


drip_headers = drip(b"HTTP/1.1 200 OK\r\nX-Slow: a")
drip_body = drip(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n{")


def abort(connection):
    """Closes with a TCP reset."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    os.close(connection.detach())


def reset(request):
    abort(request.connection)


def reset_in_body(request):
    request.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n{"keys":')
    reset(request)


def hang_up(request):
    request.connection.shutdown(socket.SHUT_RDWR)


def not_http(request):
    request.wfile.write(b"SSH-2.0-OpenSSH_9.2\r\n")


def flood(start, piece):
    """20 MB, of which the client is told nothing beforehand."""
    def route(request):
        request.wfile.write(start)
        for _ in range(20_000_000 // len(piece)):
            request.wfile.write(piece)

    return route


huge_body = flood(b"HTTP/1.1 200 OK\r\nContent-Length: 20000000\r\n\r\n", b" " * 100_000)
huge_chunks = flood(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", b"10000\r\n" + b" " * 0x10000 + b"\r\n")
huge_headers = flood(b"HTTP/1.1 200 OK\r\n", b"X-More: " + b"a" * 50_000 + b"\r\n")


def plain_http(connection):
    connection.recv(65536)
    connection.send(b"HTTP/1.0 400 Bad Request\r\n\r\n")


def before_tls(server, action, times):
    """Gives the next connections to `action(socket)` in place of a TLS handshake."""
    actions, proceed = iter([action] * times), server.finish_request

    def finish_request(connection, address):
        next(actions, lambda connection: proceed(connection, address))(connection)

    server.finish_request = finish_request
