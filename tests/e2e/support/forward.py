"""Gives a loopback server a second address."""

import contextlib
import socket
import socketserver
import threading


def copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


class Forwarder(socketserver.ThreadingTCPServer):
    """Listens at `address` once it is made. Inside `with`, it passes connections on to 127.0.0.1:`port`."""

    daemon_threads = allow_reuse_address = True

    def __init__(self, address, port):
        super().__init__(address, None)
        self.port = port

    def finish_request(self, client, _):
        with socket.create_connection(("127.0.0.1", self.port)) as upstream:
            threading.Thread(target=copy, args=(upstream, client), daemon=True).start()
            copy(client, upstream)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,)).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
