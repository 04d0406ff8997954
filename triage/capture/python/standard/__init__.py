"""What is particular to asyncio, concurrent.futures and multiprocessing."""
