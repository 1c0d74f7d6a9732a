// A part is a numbered value that a shard stores beside its head. This is how the head describes
// one, and how a part is asked about URLs.
#pragma once

#include "bloom/digest.h"

#define MAX_PART_SIZE (32 * MIB)

// In memory, this many bytes follow a part or a piece of one, so that no decoder needs to mind
// where its loads end.
#define PART_PADDING 64

// Each new part takes the shard's next unused number.
enum part_number {
    PART_FORMAT_1_LOG,
    PART_FORMAT_1_FORGOTTEN,
    PART_BITMAP,
    PART_FIRST_NUMBERED,
};

// All but the first are frozen: an older format wrote them, and old/ reads them.
enum part_kind {
    KIND_RUN,
    KIND_BLOOM,
    KIND_TABLE, // of forgotten URLs
    KIND_LOG,   // these two only in a head of format 1
    KIND_LIST,
};

struct part {
    uint32_t number;
    uint8_t kind;
    uint8_t key_bits;    // the filter's
    uint8_t depth;       // a run holds the keys that have this many top bits of `first`
    uint8_t group_count; // of 64 bytes, in a block of a Bloom layer or a table
    uint64_t first;
    uint32_t count; // of entries
    uint32_t removal_count;
    uint32_t size;
    uint32_t salt; // random, so that a piece of a later part with this number fails its check
    int64_t epoch;
    uint64_t checksum; // 0 if it has none
};

static inline uint64_t part_checksum(const struct part *part, const char *bytes) {
    return checksum_of((struct span){bytes, part->size}) | 1;
}

// An entry of a run is a key, which is the top bits of a fingerprint; and this, if it says that the
// URL is forgotten.
#define REMOVAL ((uint64_t)1)

static inline uint64_t key_of(uint64_t fingerprint, unsigned key_bits) {
    return fingerprint & ~(UINT64_MAX >> key_bits);
}

static inline uint64_t last_key_of(uint64_t first, unsigned depth) {
    return first | UINT64_MAX >> depth;
}

enum presence {
    URL_ABSENT,
    URL_FORGOTTEN,
    URL_KNOWN,
    URL_KNOWN_EARLIER, // by an epoch that ends too soon for the asker
    URL_BUSY,          // these two only from the journal
    URL_OWN,
};

#define MAX_PROBED_LINE ((1U << 28) - 1)

// A line that is being looked up. Parts are asked newest first, and the first that knows it
// decides.
struct __attribute__((packed, aligned(4))) probe {
    uint64_t fingerprint;
    uint32_t line : 28;
    uint32_t presence : 4;
};

static inline void probe_answer(struct probe *probe, unsigned presence) {
    probe->presence |= presence & -(unsigned)(probe->presence == URL_ABSENT) & 15;
}
