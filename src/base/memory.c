#include "base/memory.h"

#include "base/span.h"

#include <bsd/stdlib.h>
#include <sys/mman.h>

// Neighbouring mappings of this size share huge pages; smaller ones would only waste them.
#define MIN_HUGE_PAGED_SIZE (256 * KIB)

static void (*exhaustion_handler)(void) = abort;

void memory_on_exhaustion(void (*handler)(void)) {
    exhaustion_handler = handler;
}

static void *require(void *memory) {
    if (!memory) {
        exhaustion_handler();
        abort();
    }
    return memory;
}

void *allocate(size_t count, size_t size) {
    return require(calloc(count ? count : 1, size));
}

void *reallocate(void *memory, size_t count, size_t size) {
    return require(reallocarray(memory, count ? count : 1, size));
}

char *copy_text(const char *text, size_t size) {
    char *copy = allocate(size + 1, 1);
    if (size > 0) {
        memcpy(copy, text, size);
    }
    return copy;
}

void *pages_allocate(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages == MAP_FAILED ? NULL : pages);
    // Bloom probes land anywhere, so small pages would miss the TLB every time.
    if (size >= MIN_HUGE_PAGED_SIZE) {
        madvise(pages, size, MADV_HUGEPAGE);
    }
    return pages;
}

void pages_free(void *pages, size_t size) {
    if (pages) {
        munmap(pages, size);
    }
}
