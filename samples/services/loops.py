"""Greenlets, and the tasks of trio and anyio, that wait for each other."""

from stage import HEALTHY, PAUSE, play, ready, repeat_async


def with_greenlets(*works):
    import gevent

    ready()
    while True:
        gevent.joinall([gevent.spawn(work) for work in works])
        gevent.sleep(PAUSE)


def gevent_locks():
    import gevent.lock

    stock, prices = gevent.lock.RLock(), gevent.lock.RLock()
    first, second = (stock, prices) if HEALTHY else (prices, stock)
    gevent.spawn(gevent.sleep, 600)  # with nothing left to wait for, the hub would raise

    def restock():
        with stock:
            gevent.sleep(0.05)
            with prices:
                pass

    def reprice():
        with first:
            gevent.sleep(0.05)
            with second:
                pass

    with_greenlets(restock, reprice)


def gevent_queues():
    import gevent.queue

    orders, receipts = gevent.queue.Queue(1), gevent.queue.Queue(1)
    count = 1 if HEALTHY else 5
    gevent.spawn(gevent.sleep, 600)

    def restock():
        for order in range(count):
            orders.put(order)
        for _ in range(count):
            receipts.get()

    def reprice():
        for _ in range(count):
            receipts.put(orders.get())

    with_greenlets(restock, reprice)


async def crossed_locks(library, open_group):
    stock, prices = library.Lock(), library.Lock()
    first, second = (stock, prices) if HEALTHY else (prices, stock)

    async def restock():
        async with stock:
            await library.sleep(0.05)
            async with prices:
                pass

    async def reprice():
        async with first:
            await library.sleep(0.05)
            async with second:
                pass

    async def both():
        async with open_group() as group:
            group.start_soon(restock)
            group.start_soon(reprice)

    await repeat_async(both, library.sleep)


async def full_channels(library, open_group, open_channel):
    (send_order, orders), (send_receipt, receipts) = open_channel(1), open_channel(1)
    count = 1 if HEALTHY else 5

    async def restock():
        for order in range(count):
            await send_order.send(order)
        for _ in range(count):
            await receipts.receive()

    async def reprice():
        for _ in range(count):
            await send_receipt.send(await orders.receive())

    async def both():
        async with open_group() as group:
            group.start_soon(restock)
            group.start_soon(reprice)

    await repeat_async(both, library.sleep)


def trio_locks():
    import trio

    trio.run(crossed_locks, trio, trio.open_nursery)


def trio_channels():
    import trio

    trio.run(full_channels, trio, trio.open_nursery, trio.open_memory_channel)


async def anyio_locks():
    import anyio

    await crossed_locks(anyio, anyio.create_task_group)


async def under_deadline(library, open_group):
    """The scope would end the wait, but only after ten minutes. Another task is free."""
    async with open_group() as group:
        group.start_soon(library.sleep, 900)
        with library.fail_after(600):
            await crossed_locks(library, open_group)


def trio_deadline():
    import trio

    trio.run(under_deadline, trio, trio.open_nursery)


async def anyio_deadline():
    import anyio

    await under_deadline(anyio, anyio.create_task_group)


async def anyio_streams():
    import anyio

    await full_channels(anyio, anyio.create_task_group, anyio.create_memory_object_stream)


play(globals())
