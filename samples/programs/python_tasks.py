"""Hangs among asyncio tasks: MODE [COUNT] [healthy]."""

import asyncio
import socket
import sys
import threading

HEALTHY = "healthy" in sys.argv


async def heartbeat():
    while True:
        await asyncio.sleep(0.2)


async def locks():
    async def move_stock(source, target):
        async with source:
            await asyncio.sleep(0.05)
            async with target:
                pass

    north, south = asyncio.Lock(), asyncio.Lock()
    back = (north, south) if HEALTHY else (south, north)
    outbound = asyncio.create_task(move_stock(north, south), name="outbound")
    await asyncio.gather(outbound, asyncio.create_task(move_stock(*back), name="inbound"))


async def crowd():
    async def serve_client():
        while True:
            await asyncio.sleep(3600)

    clients = [asyncio.create_task(serve_client()) for _ in range(int(sys.argv[2]))]
    await locks()
    await asyncio.gather(*clients)


async def awaits():
    async def render_header():
        await footer

    async def render_footer():
        await header

    header = asyncio.create_task(asyncio.sleep(0) if HEALTHY else render_header())
    footer = asyncio.create_task(render_footer())
    await header


async def event():
    async def load_model(loaded):
        try:
            int("not a number")
            loaded.set()
        finally:
            if HEALTHY:
                loaded.set()

    async def predict(loaded):
        await loaded.wait()

    loaded = asyncio.Event()
    await asyncio.gather(load_model(loaded), predict(loaded), return_exceptions=True)


async def thread_lock():
    async def refresh_token():
        with lock:
            if not HEALTHY:
                await asyncio.sleep(0.05)

    lock = threading.Lock()
    await asyncio.gather(refresh_token(), refresh_token())


async def own_server():
    async def answer(reader, writer):
        writer.write(b"ok")

    def probe(address):
        with socket.create_connection(address) as connection:
            return connection.recv(2)

    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    address = server.sockets[0].getsockname()
    await asyncio.to_thread(probe, address) if HEALTHY else probe(address)


async def child():
    talks = [sys.executable, "-c", "print('x' * 4_000_000)"]
    process = await asyncio.create_subprocess_exec(*talks, stdout=asyncio.subprocess.PIPE)
    await (process.communicate() if HEALTHY else process.wait())


async def main():
    beating = asyncio.create_task(heartbeat())
    print("ready", flush=True)
    await globals()[sys.argv[1]]()
    await beating


if __name__ == "__main__":
    asyncio.run(main())
