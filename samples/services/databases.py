"""A request that waits for a row or a key which it, or one who waits for it, has locked."""

import os
import select
import socket
import threading
import time

from stage import HEALTHY, MYSQL, SECRET, TABLE, listener, play, repeat, repeat_async, side_by_side

CREATE = f"create table {TABLE} (id int primary key, note text)"
FILL = f"insert into {TABLE} values (1, ''), (2, '')"
FIRST = f"update {TABLE} set note = 'reserved' where id = 1"
SECOND = f"update {TABLE} set note = '{SECRET}' where id = {2 if HEALTHY else 1}"


def prepared(connection):
    connection.cursor().execute(CREATE)
    connection.cursor().execute(FILL)
    connection.commit()
    return connection


def with_two_connections(connect):
    first, second = prepared(connect()), connect()

    def audit():
        with second as connection:
            connection.cursor().execute(SECOND)

    def reserve():
        with first as connection:
            connection.cursor().execute(FIRST)
            audit()

    repeat(reserve)


def psycopg2_twice():
    import psycopg2

    with_two_connections(lambda: psycopg2.connect(""))


def psycopg2_elsewhere():
    """A relay hides the database's processes, as a pooler or another machine does."""
    import psycopg2

    relay = listener()
    if os.fork() == 0:
        others = {}
        while True:
            for ready in select.select([relay, *others], [], [])[0]:
                if ready is relay:
                    client = relay.accept()[0]
                    server = socket.create_connection(("127.0.0.1", os.environ["PGPORT"]))
                    others.update({client: server, server: client})
                else:
                    others[ready].sendall(ready.recv(65536))
    with_two_connections(lambda: psycopg2.connect(port=relay.getsockname()[1]))


def psycopg_and_a_lock():
    import psycopg

    first = prepared(psycopg.connect(host=os.environ["PG_SOCKET_FOLDER"]))
    second = psycopg.connect(host=os.environ["PG_SOCKET_FOLDER"])
    cache, both = threading.Lock(), threading.Barrier(2)

    def reserve():
        with first.transaction():
            first.execute(FIRST)
            both.wait()
            with cache:
                pass

    def audit():
        with cache, second.transaction():
            both.wait()
            second.execute(SECOND)

    repeat(lambda: side_by_side(reserve, audit))


async def asyncpg_twice():
    import asyncpg

    first, second = await asyncpg.connect(), await asyncpg.connect()
    await first.execute(f"{CREATE}; {FILL}")

    async def audit():
        await second.execute(SECOND)

    async def reserve():
        async with first.transaction():
            await first.execute(FIRST)
            await audit()

    await repeat_async(reserve)


def sqlalchemy_twice():
    from sqlalchemy import create_engine, text
    from sqlalchemy.orm import Session

    engine = create_engine("postgresql+psycopg2://")
    prepared(engine.raw_connection()).close()

    def audit():
        with engine.begin() as connection:
            connection.execute(text(SECOND))

    def reserve():
        with Session(engine) as session:
            session.execute(text(FIRST))
            audit()

    repeat(reserve)


async def sqlalchemy_async():
    from sqlalchemy import text
    from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

    engine = create_async_engine("postgresql+asyncpg://")
    async with engine.begin() as connection:
        await connection.execute(text(CREATE))
        await connection.execute(text(FILL))

    async def audit():
        async with AsyncSession(engine) as session:
            await session.execute(text(SECOND))

    async def reserve():
        async with AsyncSession(engine) as session:
            await session.execute(text(FIRST))
            await audit()

    await repeat_async(reserve)


def flask_session():
    from flask import Flask
    from flask_sqlalchemy import SQLAlchemy
    from sqlalchemy import text

    shop = Flask("shop")
    shop.config["SQLALCHEMY_DATABASE_URI"] = "postgresql+psycopg2://"
    database = SQLAlchemy(shop)
    with shop.app_context():
        prepared(database.engine.raw_connection()).close()

    def audit():
        with database.engine.begin() as connection:
            connection.execute(text(SECOND))

    @shop.post("/reserve")
    def reserve():
        database.session.execute(text(FIRST))
        audit()
        return "ok"

    repeat(lambda: shop.test_client().post("/reserve"))


def left_open():
    """An earlier worker has forgotten to commit, and waits for its next client."""
    import psycopg2

    prepared(psycopg2.connect("")).close()
    locked, has_locked = os.pipe()
    if os.fork() == 0:
        forgotten = psycopg2.connect("")
        forgotten.cursor().execute(FIRST)
        os.write(has_locked, b"!")
        listener().accept()
    os.read(locked, 1)
    connection = psycopg2.connect("")

    def audit():
        with connection:
            connection.cursor().execute(SECOND)

    repeat(audit)


def django_aliases():
    from django.conf import settings
    from django.db import connections, transaction

    database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}
    settings.configure(DATABASES={"default": database, "audit": dict(database)})
    prepared(connections["default"])

    def audit():
        connections["audit"].cursor().execute(SECOND)

    @transaction.atomic
    def reserve():
        connections["default"].cursor().execute(FIRST)
        audit()

    repeat(reserve)


def pymysql_twice():
    import pymysql

    first, second = prepared(pymysql.connect(**MYSQL)), pymysql.connect(**MYSQL)

    def audit():
        second.cursor().execute(SECOND)
        second.commit()

    def reserve():
        with first.cursor() as cursor:
            cursor.execute(FIRST)
            audit()
        first.commit()

    repeat(reserve)


async def aiomysql_twice():
    import aiomysql

    first, second = await aiomysql.connect(**MYSQL), await aiomysql.connect(**MYSQL)
    async with first.cursor() as cursor:
        await cursor.execute(CREATE)
        await cursor.execute(FILL)
    await first.commit()

    async def audit():
        async with second.cursor() as cursor:
            await cursor.execute(SECOND)
        await second.commit()

    async def reserve():
        async with first.cursor() as cursor:
            await cursor.execute(FIRST)
            await audit()
        await first.commit()

    await repeat_async(reserve)


def redis_lock():
    import redis

    store = redis.Redis(port=os.environ["REDIS_PORT"], host="127.0.0.1")

    def audit():
        with store.lock(TABLE + " audit" * HEALTHY):
            time.sleep(0.05)

    def reserve():
        with store.lock(TABLE):
            audit()

    repeat(reserve)


play(globals())
