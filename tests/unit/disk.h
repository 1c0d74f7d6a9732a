// What a disk may hold of a file: each page as at the last sync, or as at any moment since.
// Pointers and simplehash bits are written through a mapping, so it compares pages.
#pragma once

#include "base/file.h"
#include "base/memory.h"
#include "store/local/parts.h"
#include "tools/seeded.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#define PAGE_BYTES 4096
#define MOST_PAGES 4096

// All zero is an empty file.
struct disk {
    struct buffer versions[MOST_PAGES]; // of each page, oldest first
    size_t page_count;
    struct buffer sizes; // of size_t, oldest first
    struct buffer file;
};

static inline void disk_free(struct disk *disk) {
    for (size_t page = 0; page < disk->page_count; page++) {
        buffer_free(&disk->versions[page]);
    }
    buffer_free(&disk->sizes);
    buffer_free(&disk->file);
    disk->page_count = 0;
}

static inline void add_version(struct buffer *versions, const void *latest, size_t size) {
    if (versions->size == 0) {
        memset(buffer_extend(versions, size), 0, size);
    }
    if (memcmp(versions->data + versions->size - size, latest, size) != 0) {
        buffer_append(versions, latest, size);
    }
}

// Takes note of what the file holds now.
static inline void disk_observe(struct disk *disk, int fd) {
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_size > (off_t)MOST_PAGES * PAGE_BYTES) {
        abort();
    }
    size_t size = (size_t)status.st_size;
    disk->page_count = MAX(disk->page_count, howmany(size, PAGE_BYTES));
    char *bytes = buffer_reserve(&disk->file, disk->page_count * PAGE_BYTES);
    read_all_at(fd, bytes, size, 0);
    memset(bytes + size, 0, disk->page_count * PAGE_BYTES - size);
    for (size_t page = 0; page < disk->page_count; page++) {
        add_version(&disk->versions[page], bytes + page * PAGE_BYTES, PAGE_BYTES);
    }
    add_version(&disk->sizes, &size, sizeof size);
}

static inline void keep_latest(struct buffer *versions, size_t size) {
    memmove(versions->data, versions->data + versions->size - size, size);
    versions->size = size;
}

// What was last observed is on the disk for good.
static inline void disk_sync(struct disk *disk) {
    for (size_t page = 0; page < disk->page_count; page++) {
        keep_latest(&disk->versions[page], PAGE_BYTES);
    }
    keep_latest(&disk->sizes, sizeof(size_t));
}

// The latest with a chance of `tenths`; or else, as often as not, the oldest.
static inline const char *pick_version(const struct buffer *versions, size_t size, unsigned tenths,
                                       uint64_t *seed) {
    size_t count = versions->size / size;
    size_t index = seeded_next(seed) % 10 < tenths ? count - 1
                   : seeded_next(seed) % 2         ? seeded_next(seed) % count
                                                   : 0;
    return versions->data + index * size;
}

// A file that a power cut could leave now. In a large filter the pointers lie in several pages, so
// each of them gets a version of its own.
static inline void disk_cut(const struct disk *disk, size_t pointer_count, uint64_t *seed,
                            struct buffer *file) {
    unsigned tenths = (unsigned)(seeded_next(seed) % 10);
    file->size = 0;
    assert(disk->page_count > 0);
    for (size_t page = 0; page < disk->page_count; page++) {
        buffer_append(file, pick_version(&disk->versions[page], PAGE_BYTES, tenths, seed),
                      PAGE_BYTES);
    }
    for (size_t i = 0; i < pointer_count; i++) {
        size_t offset = POINTERS_OFFSET + i * sizeof(uint64_t);
        memcpy(file->data + offset, pick_version(&disk->versions[0], PAGE_BYTES, 4, seed) + offset,
               sizeof(uint64_t));
    }
    memcpy(&file->size, pick_version(&disk->sizes, sizeof(size_t), 4, seed), sizeof(size_t));
}
