"""What the scenes share. A healthy scene does its work again and again, and never hangs."""

import asyncio
import inspect
import os
import socket
import subprocess
import sys
import threading
import time

HEALTHY = "healthy" in sys.argv[2:]
PAUSE = 0.2
TABLE = f"stock_{os.getpid()}"  # the scenes run side by side
SECRET = "hunter2-in-a-value"
MYSQL = {"host": "127.0.0.1", "port": int(os.environ["MYSQL_PORT"]), "user": "app", "db": "test"}

# It answers /quick after a moment, begins to answer /endless, and never answers /silent.
_UPSTREAM = """
import http.server, time
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        time.sleep(600 if self.path == "/silent" else 0.1)
        length = b"9" if self.path == "/endless" else b"2"
        self.wfile.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: %s\\r\\n\\r\\nok" % length)
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


def ready():
    print("ready", flush=True)


def started(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def side_by_side(*works):
    for thread in [started(work) for work in works]:
        thread.join()


def repeat(work):
    ready()
    while True:
        work()
        time.sleep(PAUSE)


async def repeat_async(work, sleep=asyncio.sleep):
    ready()
    while True:
        await work()
        await sleep(PAUSE)


def upstream():
    """Starts another service, and returns its URL."""
    server = subprocess.Popen([sys.executable, "-c", _UPSTREAM], stdout=subprocess.PIPE)
    return f"http://127.0.0.1:{int(server.stdout.readline())}"


def listener():
    return socket.create_server(("127.0.0.1", 0))


def play(scenes):
    scene = scenes[sys.argv[1]]
    if inspect.iscoroutinefunction(scene):
        asyncio.run(scene())
    else:
        scene()
