"""For `scrapy runspider -a first=URL`. The first page also gets two forms, each posted twice."""
import scrapy


class Spider(scrapy.Spider):
    name = "site"

    def start_requests(self):
        yield scrapy.Request(self.first)
        for body in "abab":
            yield scrapy.Request(self.first + "/form", method="POST", body=body)

    def parse(self, response):
        yield from response.follow_all(css="a")
        yield scrapy.Request(response.url + "#top")
