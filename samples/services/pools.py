"""Each caller has one of a pool's two connections, and wants a second. A healthy pool has three."""

import asyncio
import os
import threading

from stage import HEALTHY, MYSQL, play, repeat, repeat_async, side_by_side, upstream

SIZE = 3 if HEALTHY else 2


def in_threads(lend, use=lambda connection: None):
    both = threading.Barrier(2)

    def tariff():
        with lend() as connection:
            use(connection)

    def quote():
        with lend() as connection:
            use(connection)
            both.wait()
            tariff()

    repeat(lambda: side_by_side(quote, quote))


async def in_tasks(lend):
    async def tariff():
        async with lend():
            pass

    async def quote(arrived, other):
        async with lend():
            arrived.set()
            await other.wait()
            await tariff()

    async def both():
        first, second = asyncio.Event(), asyncio.Event()
        await asyncio.gather(quote(first, second), quote(second, first))

    await repeat_async(both)


def sqlalchemy_pool():
    from sqlalchemy import create_engine

    url = "postgresql+psycopg2://"
    in_threads(create_engine(url, pool_size=SIZE, max_overflow=0, pool_timeout=900).connect)


def psycopg_pool():
    from psycopg_pool import ConnectionPool

    with ConnectionPool(min_size=SIZE, timeout=900) as pool:
        in_threads(pool.connection)


async def asyncpg_pool():
    import asyncpg

    await in_tasks((await asyncpg.create_pool(min_size=SIZE, max_size=SIZE)).acquire)


async def aiomysql_pool():
    import aiomysql

    await in_tasks((await aiomysql.create_pool(SIZE, SIZE, **MYSQL)).acquire)


def redis_pool():
    import redis

    address = {"host": "127.0.0.1", "port": os.environ["REDIS_PORT"]}
    pool = redis.BlockingConnectionPool(max_connections=SIZE, timeout=None, **address)

    def watch(pipeline):
        pipeline.watch("score")

    in_threads(redis.Redis(connection_pool=pool).pipeline, watch)


def urllib3_pool():
    import contextlib

    import urllib3

    pool = urllib3.connection_from_url(upstream(), maxsize=SIZE, block=True)

    @contextlib.contextmanager
    def streamed():
        response = pool.request("GET", "/quick", preload_content=False)
        yield response
        response.drain_conn()
        response.release_conn()

    in_threads(streamed)


async def httpx_pool():
    import httpx

    limits = httpx.Limits(max_connections=SIZE)
    client = httpx.AsyncClient(base_url=upstream(), limits=limits, timeout=None)
    await in_tasks(lambda: client.stream("GET", "/quick"))


async def aiohttp_pool():
    from aiohttp import ClientSession, ClientTimeout, TCPConnector

    client = ClientSession(upstream(), connector=TCPConnector(limit=SIZE), timeout=ClientTimeout())
    await in_tasks(lambda: client.get("/endless"))


async def anyio_threads():
    from anyio import from_thread, to_thread

    to_thread.current_default_thread_limiter().total_tokens = SIZE
    both = threading.Barrier(2)

    async def tariff():
        await to_thread.run_sync(int)

    def quote():
        both.wait()
        from_thread.run(tariff)

    await repeat_async(lambda: asyncio.gather(*(to_thread.run_sync(quote) for _ in range(2))))


play(globals())
