"""BloomFilter, on the store that the environment names."""
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import unittest
from pathlib import Path
from unittest import mock

from bfdedup import BloomFilter, Error
from manuals import example
from network import Cable


def coprocess_ids():
    children = Path(f"/proc/self/task/{os.getpid()}/children")
    return [int(pid) for pid in children.read_text().split()]


def run_python(code):
    command = [sys.executable, "-Werror", "-c", "from bfdedup import *\n" + code]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


class WithFilter(unittest.TestCase):
    def setUp(self):
        self.seen = self.open()
        self.url = f"https://a.example/{self.id()}"

    def open(self, *options):
        seen = BloomFilter(*options)
        self.addCleanup(seen.close)
        return seen

    def assert_in_step(self, seen):
        fresh = f"{self.url}/{time.monotonic_ns()}"
        self.assertEqual([seen.add(fresh), seen.add(fresh)], [True, False])


class Asking(WithFilter):
    def test_add_and_forget(self):
        self.assertFalse(self.seen.isContains(self.url))
        self.assertTrue(self.seen.add(self.url))
        self.assertTrue(self.seen.isContains(self.url))
        self.seen.forget(self.url)
        self.assertTrue(self.seen.add(self.url))

    def test_add_many_overflows_both_pipes(self):
        urls = [f"{self.url}/{number // 2}" for number in range(60000)]
        verdicts = self.open("--error-rate", "1e-9", "--temp").add_many(iter(urls))
        self.assertTrue(verdicts == [True, False] * 30000)
        self.assertEqual(self.seen.add_many([]), [])
        self.assertRaises(TypeError, self.seen.add_many, self.url)

    def test_claim(self):
        other = self.open()
        with self.assertRaises(KeyError), self.seen.claim(self.url) as is_mine:
            self.assertTrue(is_mine)
            for rival in self.seen, other:
                with rival.claim(self.url) as is_theirs:
                    self.assertFalse(is_theirs)
            raise KeyError
        with other.claim(self.url) as is_theirs:
            self.assertTrue(is_theirs)
        self.assertTrue(self.seen.isContains(self.url))

    def test_asking_in_other_words(self):
        self.seen.add(self.url)
        self.assertEqual([self.url in self.seen, "other" in self.seen], [True, False])
        self.assertEqual(self.seen.contains_many(iter([self.url, "", "b"])), [True, False, False])

    def test_info_and_options_that_are_no_strings(self):
        seen = self.open("--local", Path("numbers.bf"), "--capacity", 1e4, "--error-rate", 1e-9,
                         "--timeout", 30)
        seen.add_many(["a", "b", "c"], "named")
        self.assertEqual([seen.info("named")[key] for key in ("items", "error_rate")], [3, 1e-9])
        self.assertRaisesRegex(Error, "does not exist", seen.info, "missing")
        self.assertRaisesRegex(Error, "--temp", self.open("--temp").info)

    def test_release(self):
        def release_in_vain():
            with self.seen.claim(self.url) as is_mine:
                self.seen.release(self.url)
                verdicts.append(is_mine)

        verdicts = []
        with self.seen.claim(self.url):
            thread = threading.Thread(target=release_in_vain)
            thread.start()
            thread.join()
            verdicts.append(self.open().add(self.url))
            self.seen.release(self.url)
        self.assertEqual(verdicts, [False, False])
        self.assertTrue(self.seen.add(self.url))
        self.assertRaisesRegex(Error, "inside the claim block", self.seen.release, self.url)

    def test_a_claim_is_no_verdict(self):
        self.assertRaisesRegex(TypeError, "`with", bool, self.seen.claim(self.url))

    def test_the_manual_example(self):
        fetched = []
        exec(example("bfdedup-python.7", "BLOOMFILTER"), {"urls": "aba", "fetch": fetched.append})
        self.assertEqual(fetched, ["a", "b"])

    def test_names_are_filters_apart(self):
        names = ["one", "../two", "-z", None]
        for seen in self.seen, self.open("--temp"):
            self.assertEqual([seen.add(self.url, name) for name in names], [True] * 4)
            self.assertEqual([seen.add(self.url, name) for name in names], [False] * 4)
        self.seen.close()
        self.assertTrue(self.seen.isContains(self.url, "../two"))

    def test_blank_texts(self):
        for text in "", "\n", " \r\n":
            self.seen.insert(text)
            self.assertFalse(self.seen.isContains(text))
            self.assertFalse(self.seen.add(text))

    def test_odd_texts(self):
        odd = [f"{self.url}{part}x" for part in ("\r", "\0", "\ud800", "\udcff", " '$()\"", "é")]
        self.assertEqual(self.seen.add_many(odd + odd), [True] * 6 + [False] * 6)
        for text in "a\nadd b", "a" * (32 << 20) + "a":
            self.assertRaises(ValueError, self.seen.add_many, [self.url, text])
        self.assertEqual(self.seen.add_many([self.url + "\r\n", self.url]), [True, False])

    def test_null_terminated(self):
        seen = self.open("-qz")
        self.assertEqual(seen.add_many(["a\nb", "a", "a\nb"]), [True, True, False])
        self.assertRaises(ValueError, seen.add, "a\0b")

    def test_refused_request(self):
        seen = self.open("--scheme", "simplehash")
        self.assertRaisesRegex(Error, "simplehash", seen.forget, self.url, "old")
        self.assertTrue(seen.add(self.url, "old"))


class Sharing(WithFilter):
    def test_what_is_inserted_is_seen_at_once(self):
        other = self.open()
        for number in range(500):
            url = f"{self.url}/{number}"
            other.isContains(url)
            self.seen.insert(url)
            self.assertTrue(other.isContains(url), number)

    def test_insert_waits_for_another_that_is_adding_the_same(self):
        other = self.open()
        rival = other.claim(self.url)
        rival.__enter__()
        with mock.patch("time.sleep", lambda _: rival.__exit__(None, None, None)):
            self.seen.insert(self.url)
        self.assertTrue(self.seen.isContains(self.url))

    def test_add_leaves_a_lasting_claim_alone(self):
        with self.seen.claim(self.url):
            self.assertFalse(self.seen.add(self.url))

    def test_pickled(self):
        self.seen.add(self.url)
        with pickle.loads(pickle.dumps(self.seen)) as copy:
            self.assertEqual(copy.add_many([self.url, self.url + "2"]), [False, True])
        copy = pickle.loads(pickle.dumps(self.open("--temp")))
        self.assertRaisesRegex(Error, "--temp", copy.add, self.url)

    def test_start_methods(self):
        for method in "fork", "forkserver", "spawn":
            command = [sys.executable, Path(__file__).with_name("pool.py"), method]
            self.assertEqual(subprocess.check_output(command, text=True), "1 1 8\n", method)


class Outage(WithFilter):
    def test_a_file_that_was_out_of_reach_at_first(self):
        seen = self.open("--local", "unmounted/seen.bf")
        with self.assertLogs("bfdedup"), self.assertRaisesRegex(Error, "unmounted"):
            seen.add(self.url)
        os.mkdir("unmounted")
        self.assert_in_step(seen)

    @unittest.skipUnless(os.getenv("BFDEDUP_REDIS"), "it cuts the way to Redis")
    def test_calls_work_again_afterwards(self):
        cable = Cable()
        self.addCleanup(cable.close)
        seen = self.open("--redis", cable.address, "--timeout", "2s")
        with self.assertRaisesRegex(Error, "status 2"), seen.claim(self.url):
            cable.cut()
            with self.assertLogs("bfdedup"), self.assertRaisesRegex(Error, cable.address):
                seen.add(self.url + "2")
            cable.mend()
            self.assert_in_step(seen)
        self.assertTrue(seen.add(self.url))


class Gevent(unittest.TestCase):
    def test_greenlets_share_a_filter(self):
        for is_patched_first in True, False:
            lines = ["from bfdedup import BloomFilter", "monkey.patch_all()"]
            code = "import gevent; from gevent import monkey\n%s\n%s" % (
                tuple(reversed(lines) if is_patched_first else lines)) + f"""
seen = BloomFilter()
urls = [f"https://a.example/{is_patched_first}/{{number}}" for number in range(20000)]
def work(start):
    return sum(map(seen.add, urls[start:start + 50])) + sum(seen.add_many(urls))
workers = [gevent.spawn(work, start) for start in (0, 10, 20)]
print(sum(worker.get() for worker in workers))
"""
            printed = subprocess.check_output([sys.executable, "-c", code], timeout=200)
            self.assertIn(int(printed), range(19998, 20001))  # but for false positives


class Interruption(WithFilter):
    def test_ctrl_c_spares_the_coprocess(self):
        result = run_python("""
import os, signal, time
os.setpgid(0, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
seen = BloomFilter()
try:
    with seen.claim("Ctrl-C"):
        os.killpg(0, signal.SIGINT)
        time.sleep(60)
except KeyboardInterrupt:
    print(seen.add("Ctrl-C"), seen.add("Ctrl-C"))
""")
        self.assertEqual((result.stdout, result.stderr), ("True False\n", ""))

    def interrupt(self, request):
        """While the request waits for a coprocess that is stopped."""
        def on_alarm(*_):
            os.kill(coprocess, signal.SIGCONT)
            raise KeyboardInterrupt

        self.seen.isContains(self.url)
        [coprocess] = coprocess_ids()
        os.kill(coprocess, signal.SIGSTOP)
        signal.signal(signal.SIGALRM, on_alarm)
        with self.assertRaises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            request()

    def test_interrupted_requests_leave_replies_in_step(self):
        self.interrupt(lambda: self.seen.add_many([self.url] * 5000))
        self.assert_in_step(self.seen)

    def test_interrupted_claim_is_given_up(self):
        self.interrupt(self.seen.claim(self.url).__enter__)
        self.assertTrue(self.seen.add(self.url))


class Death(WithFilter):
    def test_error_has_the_message(self):
        seen = self.open("--no-create")
        with self.assertLogs("bfdedup"):
            for _ in range(2):
                with self.assertRaisesRegex(Error, "(?s)does not exist.*with status 2"):
                    seen.add_many([self.url] * 5000, "missing")

    def test_killed_with_a_claim_open(self):
        with self.assertRaisesRegex(Error, "signal 9"), self.seen.claim(self.url):
            os.kill(*coprocess_ids(), signal.SIGKILL)
        self.assertTrue(self.seen.add(self.url))

    def test_the_next_call_starts_another(self):
        self.seen.add(self.url)
        os.kill(*coprocess_ids(), signal.SIGKILL)
        self.assertRaisesRegex(Error, "signal 9", self.seen.add, self.url)
        self.assertFalse(self.seen.add(self.url))

    def test_no_binary(self):
        result = run_python("import os; os.environ['PATH'] = '.'; BloomFilter().add('a')")
        self.assertIn("bfdedup.Error: cannot start bfdedup", result.stderr)


class Lifetime(WithFilter):
    def test_a_closed_scratch_filter_does_not_start_afresh(self):
        seen = self.open("--temp")
        self.assertTrue(seen.add(self.url))
        seen.close()
        with self.assertRaisesRegex(Error, "closed"):
            seen.add(self.url)

    def test_closed_at_exit(self):
        result = run_python("seen = BloomFilter('--stats-file', 'counts'); seen.add('at exit')")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertIn('"new":1', Path("counts").read_text())

    def test_closed_when_collected(self):
        BloomFilter().add(self.url)
        self.assertEqual(coprocess_ids(), [])

    def test_fork_beside_a_busy_thread(self):
        def keep_busy():
            while not is_over.is_set():
                self.seen.isContains(self.url)

        scratch = self.open("--temp")
        scratch.add(self.url)
        self.seen.add(self.url)
        is_over = threading.Event()
        busy = threading.Thread(target=keep_busy)
        busy.start()
        parent_is_done, write_end = os.pipe()
        child = os.fork()
        if child == 0:
            status = 1
            try:
                self.assert_in_step(self.seen)
                self.assertRaisesRegex(Error, "forked", scratch.add, self.url)
                self.seen.close()
                os.close(write_end)
                os.read(parent_is_done, 1)
                status = 0
            finally:
                os._exit(status)
        self.assert_in_step(self.seen)
        is_over.set()
        busy.join()
        self.seen.close()  # which would hang if the child still held the pipe
        os.close(write_end)
        os.close(parent_is_done)
        self.assertEqual(os.waitpid(child, 0)[1], 0)


if __name__ == "__main__":
    unittest.main()
