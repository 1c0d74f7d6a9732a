#include "base/memory.h"

#include "base/span.h"

#include <bsd/stdlib.h>
#include <stdatomic.h>
#include <sys/mman.h>

// Neighbouring mappings of this size share huge pages; smaller ones would only waste them.
#define MIN_HUGE_PAGED_SIZE (256 * KIB)

#define MIN_HUGE_BLOCK_SIZE (8 * MIB)
#define POPULATE_WRITE 23 // MADV_POPULATE_WRITE, which an older kernel just refuses

#define MIN_MAPPED_SIZE (64 * KIB)
#define RESERVE_SIZE (4 * MIB)

static void (*exhaustion_handler)(void) = abort;
static void *_Atomic reserve;
static atomic_bool is_short;

static void *map_pages(size_t size) {
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

void memory_keep_reserve(void (*on_exhaustion)(void)) {
    exhaustion_handler = on_exhaustion;
    reserve = map_pages(RESERVE_SIZE);
}

bool memory_is_short(void) {
    return is_short;
}

// After a failed allocation. It returns only if another try may succeed.
static void spend_reserve(void) {
    void *pages = atomic_exchange(&reserve, NULL);
    if (!pages) {
        exhaustion_handler();
        abort();
    }
    is_short = true;
    pages_free(pages, RESERVE_SIZE);
}

void *allocate(size_t count, size_t size) {
    void *memory;
    while (!(memory = calloc(count ? count : 1, size))) {
        spend_reserve();
    }
    return memory;
}

void *reallocate(void *memory, size_t count, size_t size) {
    void *moved;
    while (!(moved = reallocarray(memory, count ? count : 1, size))) {
        spend_reserve();
    }
    // So large a block has a mapping of its own, and small pages would take longer than its use.
    if (count * size >= MIN_HUGE_BLOCK_SIZE) {
        madvise((char *)moved - (uintptr_t)moved % (4 * KIB), count * size, MADV_HUGEPAGE);
    }
    return moved;
}

char *copy_text(const char *text, size_t size) {
    char *copy = allocate(size + 1, 1);
    if (size > 0) {
        memcpy(copy, text, size);
    }
    return copy;
}

void *pages_allocate(size_t size) {
    if (size < MIN_MAPPED_SIZE) {
        return allocate(size, 1);
    }
    void *pages;
    while (!(pages = map_pages(size))) {
        spend_reserve();
    }
    // Probes land anywhere, so small pages would miss the TLB every time.
    if (size >= MIN_HUGE_PAGED_SIZE) {
        madvise(pages, size, MADV_HUGEPAGE);
    }
    return pages;
}

void *pages_allocate_filled(size_t size) {
    void *pages = pages_allocate(size);
    if (size >= MIN_MAPPED_SIZE) {
        madvise(pages, size, POPULATE_WRITE);
    }
    return pages;
}

void *pages_enlarge(void *pages, size_t size, size_t new_size) {
    // Moving a mapping copies nothing, but a small one would not get huge pages.
    if (size >= MIN_HUGE_PAGED_SIZE) {
        void *moved;
        while ((moved = mremap(pages, size, new_size, MREMAP_MAYMOVE)) == MAP_FAILED) {
            spend_reserve();
        }
        return moved;
    }
    void *larger = pages_allocate(new_size);
    if (size > 0) {
        memcpy(larger, pages, size);
    }
    pages_free(pages, size);
    return larger;
}

void pages_free(void *pages, size_t size) {
    if (size < MIN_MAPPED_SIZE) {
        free(pages);
    } else if (pages) {
        munmap(pages, size);
    }
}
