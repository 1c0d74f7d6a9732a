// The bytes of format 1's log and list, and of the claims in its head.
#pragma once

#include "old/old.h"

#define LOG_HEADER_SIZE 8
#define LOG_ENTRY_SIZE 12
#define LIST_ITEM_SIZE 16
#define CLAIM_SIZE 60

// Entries of the log.
struct claimed {
    uint32_t first;
    uint32_t count;
};

static inline struct claimed claim_at(const char *claim) {
    return (struct claimed){load_u32(claim + 36), load_u32(claim + 40)};
}
