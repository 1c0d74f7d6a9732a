"""A spider for crawl.sh, which follows every link from the argument `start_url`."""
import scrapy


class Links(scrapy.Spider):
    name = "links"

    async def start(self):
        for request in self.start_requests():
            yield request

    def start_requests(self):
        yield scrapy.Request(self.start_url)

    def parse(self, response):
        yield from response.follow_all(css="a")
