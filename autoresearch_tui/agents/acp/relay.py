"""The program that a coding agent starts as its MCP server. It joins stdin and stdout to our socket."""

import os
import socket
import sys
import threading

VARIABLE = "AUTORESEARCH_TOOLS"  # holds the socket's path


def _send(server: socket.socket) -> None:
    while data := os.read(0, 65536):
        server.sendall(data)
    server.shutdown(socket.SHUT_WR)


def main() -> None:
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(os.environ[VARIABLE])
        threading.Thread(target=_send, args=(server,), daemon=True).start()
        while data := server.recv(65536):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
