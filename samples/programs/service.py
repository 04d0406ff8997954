"""A service on the standard library alone. samples/services has those on real packages."""

import asyncio
import os
import socket
import sqlite3
import sys
import tempfile
from wsgiref.simple_server import make_server

HEALTHY = sys.argv[-1] == "healthy"
upstream = socket.create_server(("127.0.0.1", 0))
ADDRESS = upstream.getsockname()
if os.fork() == 0:
    clients = []
    while True:
        clients.append(upstream.accept())
upstream.close()


def fetch_rates():
    """The upstream never answers. The near miss has the rates already."""
    with socket.create_connection(ADDRESS) as connection:
        return b"1.08" if HEALTHY else connection.recv(100)


def write_audit(path):
    with sqlite3.connect(path, timeout=3600) as database:
        database.execute("insert into log values ('paid')")


def pay_invoice():
    path = f"{folder.name}/shop.db"
    with sqlite3.connect(path) as database:
        database.execute("create table log (entry text)")
        database.execute("insert into log values ('paying')")
        if HEALTHY:
            database.commit()
        write_audit(path)
    return b"paid"


def serve(handler):
    def application(environ, start_response):
        start_response("200 OK", [])
        return [handler()]

    server = make_server("127.0.0.1", 0, application)
    client = socket.create_connection(server.server_address)
    client.sendall(b"POST /invoices/7/pay?token=hunter2 HTTP/1.0\r\n\r\n")
    print("ready", flush=True)
    server.serve_forever()


async def block_loop():
    async def heartbeat():
        while True:
            await asyncio.sleep(0.1)

    beating = asyncio.create_task(heartbeat())
    await asyncio.sleep(0)
    print("ready", flush=True)
    fetch_rates()
    await beating


if sys.argv[1] == "database":
    folder = tempfile.TemporaryDirectory()
    serve(pay_invoice)
elif sys.argv[1] == "upstream":
    serve(fetch_rates)
else:
    asyncio.run(block_loop())
