"""threaded_crawl.py URL: eight threads crawl from there, with nothing but a filter between them."""
import queue
import re
import sys
import threading
import urllib.request

from bfdedup import BloomFilter

seen = BloomFilter()
links = queue.Queue()
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def crawl():
    while True:
        url = links.get()
        try:
            with seen.claim(url) as is_mine:
                if is_mine:
                    for link in re.findall('href="(.*?)"', opener.open(url).read().decode()):
                        links.put(link)
        finally:
            links.task_done()


links.put(sys.argv[1])
for _ in range(8):
    threading.Thread(target=crawl, daemon=True).start()
links.join()
