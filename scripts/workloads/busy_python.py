"""Healthy programs that never rest, on the objects that triage reads: tasks|threads|processes."""

import asyncio
import multiprocessing
import queue
import random
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed


def pause():
    return random.choice([0, 0, 0.001, 0.02])


def forever(work, *arguments):
    while True:
        work(*arguments)


async def serve_tasks():
    outer, inner, slots = asyncio.Lock(), asyncio.Lock(), asyncio.Semaphore(3)
    jobs, loop = asyncio.Queue(2), asyncio.get_running_loop()

    async def echo(reader, writer):
        writer.write(await reader.readline())
        writer.close()

    async def work():
        while True:
            reply = await jobs.get()
            async with outer, inner:
                await asyncio.sleep(pause())
            reply.set_result(None)
            jobs.task_done()

    async def request(address):
        async with slots:
            reader, writer = await asyncio.open_connection(*address)
            writer.write(b"ping\n")
            await asyncio.wait_for(reader.readline(), 30)
            writer.close()
        await jobs.put(reply := loop.create_future())
        await reply
        done = asyncio.Event()
        await asyncio.to_thread(loop.call_soon_threadsafe, done.set)
        await done.wait()

    def from_thread(address):
        asyncio.run_coroutine_threadsafe(request(address), loop).result()

    server = await asyncio.start_server(echo, "127.0.0.1", 0)
    address = server.sockets[0].getsockname()
    workers = [asyncio.create_task(work()) for _ in range(3)]
    threading.Thread(target=forever, args=(from_thread, address)).start()
    while not any(worker.done() for worker in workers):
        await asyncio.gather(*(request(address) for _ in range(20)))
        await jobs.join()


def tasks():
    asyncio.run(serve_tasks())


def threads():
    requests, lookups = ThreadPoolExecutor(4), ThreadPoolExecutor(2)
    outer, inner, slots = threading.Lock(), threading.RLock(), threading.Semaphore(2)
    raw, parsed, step = queue.Queue(1), queue.Queue(1), threading.Barrier(3)

    def look_up():
        with slots, outer, inner:
            time.sleep(pause())

    def handle():
        raw.put(done := threading.Event())
        lookups.submit(look_up).result()
        done.wait()

    stages = [lambda: parsed.put(raw.get()), lambda: parsed.get().set()]
    for stage in (*stages, *[lambda: (time.sleep(pause()), step.wait())] * 3):
        threading.Thread(target=forever, args=(stage,)).start()
    while True:
        for future in as_completed([requests.submit(handle) for _ in range(12)]):
            future.result()


def send_block(blocks, lock):
    with lock:
        time.sleep(pause())
    blocks.put(b"x" * 200_000)


def processes():
    context = multiprocessing.get_context("fork")
    blocks, lock = context.Queue(2), context.Lock()
    for _ in range(2):
        context.Process(target=forever, args=(send_block, blocks, lock)).start()
    pool, executor = context.Pool(2), ProcessPoolExecutor(2, context)
    while True:
        list(executor.map(time.sleep, [pause() for _ in range(4)]))
        pool.map(time.sleep, [pause() for _ in range(4)])
        blocks.get()
        child = context.Process(target=time.sleep, args=(pause(),))
        child.start()
        child.join()


if __name__ == "__main__":
    print("ready", flush=True)
    {each.__name__: each for each in (tasks, threads, processes)}[sys.argv[1]]()
