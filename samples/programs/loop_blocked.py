"""A coroutine blocks on a result that only its own loop can give. The near miss awaits it."""

import asyncio
import sys


async def read_setting():
    await asyncio.sleep(600)


async def handle_request():
    future = asyncio.run_coroutine_threadsafe(read_setting(), asyncio.get_running_loop())
    print("ready", flush=True)
    return await asyncio.wrap_future(future) if sys.argv[-1] == "healthy" else future.result()


asyncio.run(handle_request())
