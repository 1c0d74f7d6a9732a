"""The main loop of the script that bfdedup replaces: it prints how many items were duplicates."""
from bfdedup import BloomFilter

seen = BloomFilter()
err_time = 0
for item in ["alskdjflkasjdf", "kajdsklfjlkasdf", "lhjkkjhrwqer", "alskdjflkasjdf"]:
    if seen.isContains(item, "crawl"):
        err_time += 1
    else:
        seen.insert(item, "crawl")
print(err_time)
