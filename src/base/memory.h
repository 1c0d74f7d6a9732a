// Allocation that does not return failure. Stopping dead is safe at any point, since a filter
// survives kill -9, so callers need no recovery path.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Sets some address space aside, which is given up when an allocation first fails. A caller that
// then sees memory_is_short() has that much with which to end in good order. At the next
// failure, `on_exhaustion` is called in place of abort(), and must not return.
void memory_keep_reserve(void (*on_exhaustion)(void));
bool memory_is_short(void);

void *allocate(size_t count, size_t size) __attribute__((returns_nonnull)); // zeroed
void *reallocate(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *copy_text(const char *text, size_t size) __attribute__((returns_nonnull)); // adds a NUL

// Zeroed. From 64 KiB up it is aligned to a page, and pages_free() gives it back to the system at
// once; less comes from the heap. Each call must name the size that they have.
void *pages_allocate(size_t size) __attribute__((returns_nonnull));
// For pages that will all be written at once: this saves a fault for each.
void *pages_allocate_filled(size_t size) __attribute__((returns_nonnull));
void *pages_enlarge(void *pages, size_t size, size_t new_size) __attribute__((returns_nonnull));
void pages_free(void *pages, size_t size);
