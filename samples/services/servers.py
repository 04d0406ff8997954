"""A request waits for an upstream that never answers. A healthy server also has a parked stream."""

import asyncio
import os
import queue
import socket
import time
from http.client import HTTPConnection
from urllib.request import urlopen

from stage import HEALTHY, SECRET, listener, play, repeat, started, upstream

LISTENER = listener()
PORT = LISTENER.getsockname()[1]
SUBSCRIBERS = []
RATES = upstream() + ("/quick" if HEALTHY else "/silent")


def fetch_rates():
    return urlopen(RATES).read()


def visit():
    """The clients are in a process of their own, which is not the server's child."""
    connection = HTTPConnection("127.0.0.1", PORT)
    if HEALTHY:
        subscriber = socket.create_connection(("127.0.0.1", PORT))
        subscriber.sendall(b"GET /news HTTP/1.1\r\nHost: shop\r\n\r\n")

    def order():
        connection.request("GET", f"/orders/7?token={SECRET}")
        assert connection.getresponse().read() == b"ok"

    repeat(order)


def with_clients(clients):
    server = os.getpid()

    def leave_with_server():
        while os.path.exists(f"/proc/{server}"):  # noqa: PTH110
            time.sleep(0.2)
        os._exit(0)

    if child := os.fork():
        os.waitpid(child, 0)
        return
    if os.fork() == 0:
        LISTENER.close()
        started(leave_with_server)
        try:
            clients()
        finally:
            os._exit(1)
    os._exit(0)


def news(updates):
    SUBSCRIBERS.append(updates)
    while True:
        yield b"data: news\n\n"
        updates.get()


def wsgi_shop(environ, start_response):
    start_response("200 OK", [])
    return news(queue.Queue()) if environ["PATH_INFO"] == "/news" else [fetch_rates()]


def gunicorn(shop, **settings):
    from gunicorn.app.base import BaseApplication

    class Server(BaseApplication):
        def load_config(self):
            common = {"bind": f"fd://{os.dup(LISTENER.fileno())}", "timeout": 600, "keepalive": 600}
            for name, value in (common | settings).items():
                self.cfg.set(name, value)

        def load(self):
            return shop

    with_clients(visit)
    Server().run()


def gunicorn_processes():
    gunicorn(wsgi_shop, workers=3)


def gunicorn_threads():
    gunicorn(wsgi_shop, threads=4)


def gunicorn_greenlets():
    gunicorn(wsgi_shop, worker_class="gevent")


def uvicorn_with(order, loop):
    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import StreamingResponse
    from starlette.routing import Route

    async def async_news(updates):
        SUBSCRIBERS.append(updates)
        while True:
            yield b"data: news\n\n"
            await updates.get()

    async def subscribe(request):
        return StreamingResponse(async_news(asyncio.Queue()))

    shop = Starlette(routes=[Route("/orders/7", order), Route("/news", subscribe)])
    with_clients(visit)
    uvicorn.Server(uvicorn.Config(shop, loop=loop, log_level="error")).run([LISTENER])


def uvicorn_threads():
    from starlette.responses import Response

    uvicorn_with(lambda request: Response(fetch_rates()), "asyncio")


def uvicorn_blocked():
    from starlette.responses import Response

    async def order(request):
        return Response(fetch_rates())

    uvicorn_with(order, "asyncio")


def uvicorn_uvloop():
    import httpx
    from starlette.responses import Response

    client = httpx.AsyncClient(timeout=None)

    async def fetch_rates(request):
        return Response((await client.get(RATES)).content)

    uvicorn_with(fetch_rates, "uvloop")


def aiohttp_server():
    from aiohttp import ClientSession, web

    async def fetch_rates(request):
        async with ClientSession() as client, client.get(RATES) as response:
            return web.Response(body=await response.read())

    async def subscribe(request):
        response, updates = web.StreamResponse(), asyncio.Queue()
        SUBSCRIBERS.append(updates)
        await response.prepare(request)
        while True:
            await response.write(await updates.get())

    shop = web.Application()
    shop.add_routes([web.get("/orders/7", fetch_rates), web.get("/news", subscribe)])
    with_clients(visit)
    web.run_app(shop, sock=LISTENER, print=None)


def tornado_server():
    from tornado import httpserver, web

    class Order(web.RequestHandler):
        async def get(self):
            self.write(await asyncio.to_thread(fetch_rates))

    class News(web.RequestHandler):
        async def get(self):
            SUBSCRIBERS.append(updates := asyncio.Queue())
            while True:
                await self.flush()
                self.write(await updates.get())

    async def serve():
        LISTENER.setblocking(False)
        shop = web.Application([("/orders/7", Order), ("/news", News)])
        httpserver.HTTPServer(shop).add_socket(LISTENER)
        await asyncio.Event().wait()

    with_clients(visit)
    asyncio.run(serve())


def grpc_server():
    from concurrent.futures import ThreadPoolExecutor

    def call():
        import grpc

        channel = grpc.insecure_channel(f"127.0.0.1:{PORT}")
        subscription = channel.unary_stream("/shop/News")(b"", wait_for_ready=True)
        next(subscription)
        repeat(lambda: channel.unary_unary("/shop/Order")(b""))

    def order(request, context):
        return fetch_rates()

    def subscribe(request, context):
        yield from news(queue.Queue())

    with_clients(call)
    LISTENER.close()
    import grpc

    methods = {
        "Order": grpc.unary_unary_rpc_method_handler(order),
        "News": grpc.unary_stream_rpc_method_handler(subscribe),
    }
    server = grpc.server(
        ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("shop", methods)]
    )
    server.add_insecure_port(f"127.0.0.1:{PORT}")
    server.start()
    server.wait_for_termination()


def lost_result():
    """The worker drops a job. A healthy request is a long poll, on a future that looks the same."""
    from starlette.responses import Response

    jobs, waiting = asyncio.Queue(), []

    async def work():
        while True:
            if await jobs.get():
                waiting.pop().set_result(b"ok")

    async def predict(request):
        SUBSCRIBERS.append(asyncio.create_task(work()))
        waiting.append(result := asyncio.get_running_loop().create_future())
        await jobs.put(None)
        return Response(await result)

    async def poll(request):
        waiting.append(news := asyncio.get_running_loop().create_future())
        return Response(await news)

    uvicorn_with(poll if HEALTHY else predict, "asyncio")


def loop_calls_itself():
    """The call is in a thread, but the loop blocks on its result."""
    from concurrent.futures import ThreadPoolExecutor

    from starlette.responses import Response

    threads = ThreadPoolExecutor()

    def fetch_rates():
        return urlopen(f"http://127.0.0.1:{PORT}/orders/7?inner").read()

    async def order(request):
        if "inner" in request.query_params:
            return Response(b"ok")
        rates = threads.submit(fetch_rates)
        return Response(await asyncio.wrap_future(rates) if HEALTHY else rates.result())

    uvicorn_with(order, "asyncio")


def calls_itself():
    """With one worker, nobody is left to serve the inner request."""

    def fetch_rates():
        return urlopen(f"http://127.0.0.1:{PORT}/rates").read()

    def shop(environ, start_response):
        start_response("200 OK", [])
        return [fetch_rates() if environ["PATH_INFO"] == "/orders/7" else b"ok"]

    gunicorn(shop, workers=2 if HEALTHY else 1)


play(globals())
