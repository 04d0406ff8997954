"""One gather over COUNT sleeping tasks."""

import asyncio
import sys


async def main():
    tasks = [asyncio.create_task(asyncio.sleep(600)) for _ in range(int(sys.argv[1]))]
    await asyncio.sleep(0)
    print("ready", flush=True)
    await asyncio.gather(*tasks)


asyncio.run(main())
