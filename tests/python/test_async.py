"""AsyncBloomFilter, on the store that the environment names."""
import asyncio
import os
import pickle
import re
import signal
import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock

from bfdedup import AsyncBloomFilter, BloomFilter, Error, _coprocess
from manuals import example
from network import Website, tree


def coprocess_id():
    [pid] = [pid for path in Path("/proc/self/task").glob("*/children")
             for pid in path.read_text().split()]
    return int(pid)


class WithFilter(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        asyncio.get_running_loop().set_debug(False)
        self.seen = AsyncBloomFilter()
        self.addAsyncCleanup(self.seen.close)
        self.url = f"https://a.example/{self.id()}"


class Asking(WithFilter):
    async def test_the_methods(self):
        self.assertFalse(await self.seen.isContains(self.url))
        await self.seen.insert(self.url)
        with BloomFilter() as other:
            self.assertTrue(other.isContains(self.url))
        self.assertTrue(await self.seen.add(self.url, "another"))
        await self.seen.forget(self.url)
        self.assertEqual(await self.seen.add_many([self.url, "", self.url]), [True, False, False])
        async with pickle.loads(pickle.dumps(self.seen)) as copy:
            self.assertFalse(await copy.add(self.url))

    async def test_contains_many_info_and_release(self):
        async with self.seen.claim(self.url, "counted"):
            await self.seen.release(self.url, "counted")
        await self.seen.insert("a", "counted")
        self.assertEqual(await self.seen.contains_many([self.url, "a"], "counted"), [False, True])
        self.assertEqual((await self.seen.info("counted"))["items"], 1)
        self.assertRaisesRegex(TypeError, "async with", bool, self.seen.claim(self.url))

    def test_in_a_thread_that_outlives_the_main_one(self):
        code = """
import asyncio, threading, bfdedup
async def work():
    threading.main_thread().join()
    async with bfdedup.AsyncBloomFilter() as seen:
        print(await seen.add("late"))
threading.Thread(target=asyncio.run, args=[work()]).start()
"""
        self.assertEqual(subprocess.check_output([sys.executable, "-c", code], timeout=60),
                         b"True\n")

    async def test_the_manual_example(self):
        names = {"asyncio": asyncio, "fetch": mock.AsyncMock()}
        exec(example("bfdedup-python.7", "ASYNCBLOOMFILTER"), names)
        await names["crawl"]("cdc")
        self.assertCountEqual(names["fetch"].await_args_list, [mock.call("c"), mock.call("d")])

    async def test_a_bad_text_fails_only_its_own_call(self):
        results = await asyncio.gather(
            self.seen.add("a\nb"), self.seen.add(self.url), return_exceptions=True)
        self.assertIsInstance(results[0], ValueError)
        self.assertIs(results[1], True)

    async def test_claim(self):
        with self.assertRaises(KeyError):
            async with self.seen.claim(self.url) as is_mine, self.seen.claim(self.url) as again:
                self.assertEqual((is_mine, again), (True, False))
                raise KeyError
        async with self.seen.claim(self.url) as is_mine:
            self.assertTrue(is_mine)
        self.assertTrue(await self.seen.isContains(self.url))

    async def test_concurrent_calls_share_round_trips(self):
        with mock.patch.object(_coprocess.Coprocess, "run", autospec=True,
                               side_effect=_coprocess.Coprocess.run) as run:
            results = await asyncio.gather(
                *(self.seen.add(f"{self.url}/{number // 2}") for number in range(2000)))
        self.assertEqual(sum(results), 1000)
        self.assertLess(run.call_count, 1000)

    async def test_a_cancelled_task_gives_up_its_claim(self):
        async def hold(url):
            async with self.seen.claim(url):
                is_holding.set()
                await asyncio.sleep(3600)

        is_holding = asyncio.Event()
        tasks = [asyncio.create_task(hold(self.url + "held"))]
        await is_holding.wait()
        os.kill(coprocess_id(), signal.SIGSTOP)
        for stage in "sent", "waiting":
            tasks.append(asyncio.create_task(hold(self.url + stage)))
            await asyncio.sleep(0.05)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)  # although the coprocess does not answer
        os.kill(coprocess_id(), signal.SIGCONT)
        urls = [self.url + stage for stage in ("held", "sent", "waiting")]
        self.assertEqual(await self.seen.add_many(urls), [True] * 3)

    async def test_the_next_call_starts_another_coprocess(self):
        with self.assertRaisesRegex(Error, "signal 9"):
            async with self.seen.claim(self.url):
                os.kill(coprocess_id(), signal.SIGKILL)
        self.assertTrue(await self.seen.add(self.url))


class Aiohttp(WithFilter):
    async def test_200_tasks_fetch_each_page_once_across_a_pause(self):
        import aiohttp
        import redis

        async def work():
            while True:
                path = await links.get()
                async with self.seen.claim(site.url + path) as is_mine:
                    if is_mine:
                        async with session.get(site.url + path) as response:
                            for link in re.findall('href="(.*?)"', await response.text()):
                                links.put_nowait(link)
                links.task_done()

        site = Website(tree(1000))
        self.addCleanup(site.close)
        with redis.Redis.from_url("redis://" + os.environ["BFDEDUP_REDIS"]) as client:
            server = client.info()["process_id"]
        self.addCleanup(os.kill, server, signal.SIGCONT)
        site.after(300, lambda: os.kill(server, signal.SIGSTOP))
        links = asyncio.Queue()
        links.put_nowait("/0")
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=200)) as session:
            tasks = [asyncio.create_task(work()) for _ in range(200)]
            while len(site.log) < 300:
                await asyncio.sleep(0.01)

            # Only this loop can end the pause, and it must take a hundred turns first.
            asking = asyncio.create_task(self.seen.add(self.url))
            for _ in range(100):
                await asyncio.sleep(0.005)
            self.assertFalse(asking.done())
            os.kill(server, signal.SIGCONT)

            self.assertTrue(await asking)
            await asyncio.wait_for(links.join(), 200)
            for task in tasks:
                task.cancel()
        self.assertEqual(sorted(site.log), sorted(site.pages))


if __name__ == "__main__":
    unittest.main()
