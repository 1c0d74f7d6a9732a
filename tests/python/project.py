"""The Scrapy project that the tests run: its spiders, and stand-ins for other people's parts."""
import hashlib
import json
import os
import pickle
import time

import redis
import scrapy
from scrapy.exceptions import CloseSpider, DontCloseSpider, DropItem, IgnoreRequest
from scrapy.exporters import JsonLinesItemExporter
from scrapy.extensions.feedexport import FileFeedStorage
from scrapy.utils import request as request_utilities
from scrapy.utils.misc import load_object
from w3lib.url import canonicalize_url

import bfdedup


class Links(scrapy.Spider):
    """Follows every link from /0, which passes the filter like any other page."""

    name = "site"

    async def start(self):
        for request in self.start_requests():
            yield request

    def start_requests(self):
        yield scrapy.Request(self.site + "/0")

    def parse(self, response):
        if "unparsable" in response.text:
            raise ValueError("the page cannot be parsed")
        yield from response.follow_all(css="a")


class Forms(Links):
    """Also posts two forms, each twice, and asks for fragments."""

    name = "forms"

    def start_requests(self):
        yield from super().start_requests()
        for body in "abab":
            yield scrapy.Request(self.site + "/form", method="POST", body=body)

    def parse(self, response):
        yield from super().parse(response)
        yield scrapy.Request(response.url + "#top")


class Lambdas(Links):
    """No queue can save the requests for every third page."""

    name = "lambdas"

    def parse(self, response):
        for request in super().parse(response):
            if int(request.url.rpartition("/")[2]) % 3 == 1:
                request.callback = lambda response: self.parse(response)
            yield request


class Waiting(Links):
    """Stays open for more work until the file `over` exists, as scrapy-redis's spiders do."""

    name = "waiting"

    def parse(self, response):
        return Listing.parse(self, response)

    def start_requests(self):
        self.crawler.signals.connect(self.wait, scrapy.signals.spider_idle)
        self.crawler.engine.pause()  # so that all workers begin together
        open(f"ready.{os.getpid()}", "w").close()
        while not os.path.exists("go"):
            time.sleep(0.01)
        self.crawler.engine.unpause()
        yield from super().start_requests()

    def wait(self):
        from twisted.internet import reactor

        if not os.path.exists("over"):
            slot = getattr(self.crawler.engine, "_slot", None) or self.crawler.engine.slot
            reactor.callLater(0.05, slot.nextcall.schedule)  # or it would sleep for seconds
            raise DontCloseSpider


class Listing(Links):
    """Pages under /item give an item. A link's fragment names options for its request."""

    name = "listing"

    def parse(self, response):
        if "/item" in response.url:
            yield {"path": response.url.removeprefix(self.site)}
        for link in response.css("a::attr(href)").getall():
            path, _, name = link.partition("#")
            yield response.follow(path, **{
                "": {},
                "unfiltered": {"dont_filter": True},
                "disabled": {"meta": {"deltafetch_enabled": False}},
                "keyed": {"meta": {"deltafetch_key": b"one\nkey"}},
            }[name])


class Collector(Listing):
    """Keeps the links to /item/late for when it is idle."""

    name = "collector"

    def start_requests(self):
        self.later = []
        self.crawler.signals.connect(self.go_on, scrapy.signals.spider_idle)
        yield from super().start_requests()

    def parse(self, response):
        for output in super().parse(response):
            if "/item/late" in getattr(output, "url", ""):
                self.later.append(output)
            else:
                yield output

    def go_on(self):
        if self.later:
            self.crawler.engine.crawl(self.later.pop())
            raise DontCloseSpider


class Files(Listing):
    """Each item has a file, for Scrapy's FilesPipeline."""

    name = "files"

    def parse(self, response):
        for output in super().parse(response):
            yield {"file_urls": [response.url + ".pdf"]} if isinstance(output, dict) else output


class Sitemap(scrapy.spiders.SitemapSpider):
    name = "sitemap"
    parse = Listing.parse

    def __init__(self, site, **arguments):
        super().__init__(site=site, sitemap_urls=[site + "/sitemap.xml"], **arguments)


class Touchy(Links):
    """Pages under /item give an item. Certain words on a page make it fail half-way, here or in
    one of the next three classes. The file `parsed` gets the paths that it has finished with."""

    name = "touchy"
    allowed_domains = ["127.0.0.1"]

    def start_requests(self):
        is_filtered = self.settings.getbool("START_IS_FILTERED")
        yield scrapy.Request(self.site + self.settings.get("START", "/0"),
                             dont_filter=not is_filtered)

    def parse(self, response):
        path = response.url.removeprefix(self.site)
        links = list(response.follow_all(css="a"))
        yield from links[:1]
        if "captcha" in response.text:
            raise CloseSpider("captcha")
        if "unparsable" in response.text or "excused" in response.text:
            raise ValueError(response.text)
        if path.startswith("/item"):
            yield {"path": path, "text": response.text}
        yield from links[1:]
        with open("parsed", "a") as parsed:
            print(path, file=parsed)


class Excuser:
    """A spider middleware that hides an exception, or stops the crawl after the callback's end."""

    def process_spider_exception(self, response, exception, spider=None):
        return [] if "excused" in str(exception) else None

    def process_spider_output(self, response, result, spider=None):
        yield from (output for output in result if "blocked" not in response.text)
        self.check(response)

    async def process_spider_output_async(self, response, result, spider=None):
        async for output in result:
            if "blocked" not in response.text:
                yield output
        self.check(response)

    def check(self, response):
        if "blocked" in response.text:
            raise CloseSpider("blocked")


class BanDetector:
    def process_response(self, request, response, spider=None):
        if b"banned" in response.body:
            raise IgnoreRequest
        return response


class Picky:
    def process_item(self, item, spider=None):
        if "poison" in item["text"] or "fatal" in item["text"]:
            raise CloseSpider("fatal") if "fatal" in item["text"] else OSError("poison")
        return item


class Writer:
    def process_item(self, item, spider=None):
        with open("items.jl", "a") as items:
            print(json.dumps(item), file=items)
        return item


class BatchWriter(Writer):
    """Stores the items only at the close."""

    def __init__(self):
        self.items = []

    def process_item(self, item, spider=None):
        self.items.append(item)
        return item

    def close_spider(self, spider=None):
        for item in self.items:
            super().process_item(item)


class SlowPipeline:
    """Writes each item's path to the file `items`, a moment later. The setting PIPELINE_FAULTS
    names the paths to `drop`, to `fail` on, and to `hang` on."""

    @classmethod
    def from_crawler(cls, crawler):
        pipeline = cls()
        pipeline.faults = crawler.settings.getdict("PIPELINE_FAULTS")
        return pipeline

    async def process_item(self, item, spider=None):
        from scrapy.utils.defer import maybe_deferred_to_future
        from twisted.internet import reactor, task

        fault = self.faults.get(item["path"])
        await maybe_deferred_to_future(task.deferLater(reactor, 3600 if fault == "hang" else 0.02))
        if fault:
            raise DropItem(fault) if fault == "drop" else OSError(fault)
        with open("items", "a") as items:
            print(item["path"], file=items)
        return item


class QueryBlindFilter(bfdedup.DupeFilter):
    def request_seen(self, request):
        return super().request_seen(request.replace(url=request.url.partition("?")[0] + "?"))


class LenientFilter(bfdedup.DupeFilter):
    def request_seen(self, request):
        return not request.url.endswith("/2") and super().request_seen(request)


class HashRoutes(Links):
    name = "routes"

    def start_requests(self):
        for route in "abcdea":
            yield scrapy.Request(f"{self.site}/0#/{route}", meta={"verbatim_url": True})


class Unstorable(FileFeedStorage):
    def store(self, file):
        raise OSError("the feed cannot be stored")


class Unclosable:
    def process_item(self, item, spider=None):
        return item

    def close_spider(self, spider=None):
        raise OSError("the items cannot be stored")


class Unwritable(JsonLinesItemExporter):
    def export_item(self, item):
        raise OSError("the item cannot be written")


class SharedScheduler:
    """Stands in for scrapy-redis's scheduler, and treats its filter in the same way: it makes it
    with `from_spider`, has it `clear` itself, and never opens or closes it."""

    @classmethod
    def from_crawler(cls, crawler):
        return cls()

    def open(self, spider):
        self.spider = spider
        self.server = redis.Redis.from_url(spider.settings["REDIS_URL"])
        self.queue = SharedQueue(f"{spider.name}:requests")
        self.df = load_object(spider.settings["DUPEFILTER_CLASS"]).from_spider(spider)
        if spider.settings.getbool("SCHEDULER_FLUSH_ON_START"):
            self.flush()

    def close(self, reason):
        if not self.spider.settings.getbool("SCHEDULER_PERSIST"):
            self.flush()

    def flush(self):
        self.df.clear()
        self.server.delete(self.queue.key)

    def enqueue_request(self, request):
        is_new = request.dont_filter or not self.df.request_seen(request)
        if is_new:
            self.server.rpush(self.queue.key, pickle.dumps(request.to_dict(spider=self.spider)))
        else:
            self.df.log(request, self.spider)
        return is_new

    def next_request(self):
        saved = self.server.lpop(self.queue.key)
        if saved:
            return request_utilities.request_from_dict(pickle.loads(saved), spider=self.spider)

    def has_pending_requests(self):
        return len(self) > 0

    def __len__(self):
        return self.server.llen(self.queue.key)


class SharedQueue:
    def __init__(self, key):
        self.key = key


class FormerFilter:
    """Stands in for the filters that people switch from. The setting FORMER has its key, whether
    its fingerprint is Scrapy's older one, and for a bitmap the bits and the seeds."""

    @classmethod
    def from_spider(cls, spider):
        former = cls()
        former.server = redis.Redis.from_url(spider.settings["REDIS_URL"])
        former.key, former.is_older, former.bits, former.seeds = spider.settings["FORMER"]
        return former

    def fingerprint(self, request):
        url = canonicalize_url(request.url)
        if not self.is_older:
            text = json.dumps({"body": request.body.hex(), "method": request.method, "url": url})
        elif hasattr(request_utilities, "request_fingerprint"):
            return request_utilities.request_fingerprint(request)
        else:
            text = request.method + url + request.body.decode()
        return hashlib.sha1(text.encode()).hexdigest()

    def request_seen(self, request):
        text = self.fingerprint(request)
        if not self.bits:
            return not self.server.sadd(self.key, text)
        sums = [sum(ord(char) * (seed + 1) ** power for power, char in enumerate(reversed(text)))
                for seed in self.seeds]
        return all([self.server.setbit(self.key, total % 2 ** self.bits, 1) for total in sums])

    def log(self, request, spider):
        pass
