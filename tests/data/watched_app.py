"""A WSGI and an ASGI application, in which `/hang` waits for a peer that never answers."""

import asyncio
import os
import socket

SILENT = ("127.0.0.1", int(os.environ["SILENT_PORT"]))


def fetch_rates():
    with socket.create_connection(SILENT) as peer:
        return peer.recv(1)


def wsgi(environ, start_response):
    start_response("200 OK", [])
    return [fetch_rates() if environ["PATH_INFO"] == "/hang" else b"%d" % os.getpid()]


async def await_rates():
    reader, _writer = await asyncio.open_connection(*SILENT)
    await reader.read(1)


async def asgi(scope, receive, send):
    if scope["path"] == "/hang":
        await await_rates()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"0"})
