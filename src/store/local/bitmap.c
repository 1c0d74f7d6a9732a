// Sets bits in the simplehash bitmap of a local file.
#include "store/local/parts.h"

#include "bloom/simplehash.h"

#include <sys/mman.h>
#include <sys/param.h>

// Each may touch a page of its own, which counts as the process's memory until it is unmapped.
#define BITS_PER_MAPPING 4096

struct bit_setting {
    unsigned char *bitmap;
    const uint32_t *offsets;
    size_t count;
};

static void set_mapped_bits(void *context) {
    const struct bit_setting *setting = context;
    for (const uint32_t *offset = setting->offsets; offset < setting->offsets + setting->count;
         offset++) {
        __atomic_fetch_or(&setting->bitmap[*offset / 8], simplehash_mask(*offset),
                          __ATOMIC_SEQ_CST);
    }
}

// The bitmap of a published filter never moves, and an atomic OR needs no pin.
bool local_set_bits(struct store *store, const uint32_t *offsets, size_t count,
                    struct error *error) {
    struct local_store *local = as_local(store);
    const struct directory *directory = table_load(&local->table, 0, error);
    if (!directory || !local_note_writing(local, error)) {
        return false;
    }
    const struct extent *extent = directory_find(directory, PART_BITMAP);
    if (!extent || extent->size != simplehash_size(&local->settings)) {
        return fail_part_damaged(error, &local->settings, 0, PART_BITMAP);
    }
    bool ok = true;
    for (size_t first = 0; ok && first < count; first += BITS_PER_MAPPING) {
        unsigned char *file =
            mmap(NULL, extent_end(extent), PROT_READ | PROT_WRITE, MAP_SHARED, local->fd, 0);
        if (file == MAP_FAILED) {
            return fail_errno(error, "cannot map %s", store->description);
        }
        struct bit_setting setting = {file + extent->offset, offsets + first,
                                      MIN(count - first, BITS_PER_MAPPING)};
        ok = touch_mapping(set_mapped_bits, &setting, error);
        munmap(file, extent_end(extent));
    }
    return ok;
}
