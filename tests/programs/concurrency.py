import asyncio
import contextvars
import queue
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed, wait

lock, total, results = threading.Lock(), 0, queue.Queue()
request = contextvars.ContextVar("request", default=0)


def add(n):
    global total
    with lock:
        total += n
    return 12 // n


with ThreadPoolExecutor(3, initializer=results.put, initargs=("ready",)) as pool:
    print(list(pool.map(add, [1, 2, 3])), results.get())
    futures = {pool.submit(add, n): n for n in (0, 4)}
    print(sorted(repr(future.exception()) for future in as_completed(futures)), total)
    print(len(wait(futures).done))


async def ticks(n):
    for tick in range(n):
        await asyncio.sleep(0.001)
        yield tick


async def worker(n):
    request.set(n)
    return [tick async for tick in ticks(n)], await asyncio.to_thread(request.get)


async def main():
    async with asyncio.TaskGroup() as group:
        first = group.create_task(worker(1))
    print(first.result(), await asyncio.gather(worker(2), worker(3)))
    print(await asyncio.get_running_loop().run_in_executor(None, add, 6))
    try:
        await asyncio.wait_for(asyncio.Event().wait(), 0.01)
    except TimeoutError:
        print("timed out")


if __name__ == "__main__":
    asyncio.run(main())
