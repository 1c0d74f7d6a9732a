// Makes the names of a filter's keys, and reads a filter's name back from one.
#include "store/redis/parts.h"

#include <regex.h>

#define NOT_YET_KNOWN UINT32_MAX

void keys_init(struct redis_keys *keys, const char *name) {
    *keys = (struct redis_keys){.name = name, .side_tag = NOT_YET_KNOWN};
    for (; *name; name++) {
        buffer_printf(&keys->text, strchr("%{}", *name) ? "%%%02X" : "%c", *name);
    }
    keys->prefix_size = keys->text.size;
}

static const char *tagged_key(struct redis_keys *keys, uint32_t tag, const char *suffix) {
    keys->text.size = keys->prefix_size;
    append_decimal(&keys->text, ":{", tag, suffix);
    return keys->text.data;
}

static const char *numbered_key(struct redis_keys *keys, uint32_t tag, const char *suffix,
                                uint64_t number) {
    tagged_key(keys, tag, suffix);
    append_decimal(&keys->text, "", number, "");
    return keys->text.data;
}

// The smallest number in the name's slot. Every slot has one below 110,000.
static uint32_t side_tag(struct redis_keys *keys) {
    uint16_t slot = key_slot(keys->name);
    for (uint32_t tag = 0; keys->side_tag == NOT_YET_KNOWN; tag++) {
        if (key_slot(tagged_key(keys, tag, "}")) == slot) {
            keys->side_tag = tag;
        }
    }
    return keys->side_tag;
}

// The id spreads the journals of different filters over a Cluster.
static uint32_t tag_of(struct redis_keys *keys, const struct settings *settings, uint32_t shard) {
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        return side_tag(keys);
    }
    return shard == journal_shard(settings) ? (uint32_t)(settings->id >> 32) % MAX_SHARDS : shard;
}

const char *key_of_root(struct redis_keys *keys, enum scheme scheme) {
    return scheme == SCHEME_SIMPLEHASH ? tagged_key(keys, side_tag(keys), "}:root") : keys->name;
}

const char *key_of_head(struct redis_keys *keys, const struct settings *settings, uint32_t shard) {
    const char *suffix = shard == journal_shard(settings) ? "}:journal" : "}:head";
    return tagged_key(keys, tag_of(keys, settings, shard), suffix);
}

const char *key_of_part(struct redis_keys *keys, const struct settings *settings, uint32_t shard,
                        uint32_t part) {
    if (part == PART_BITMAP) {
        return keys->name;
    }
    uint32_t tag = tag_of(keys, settings, shard);
    if (shard == journal_shard(settings)) {
        const char *suffix = part & LARGE_RECORDS_FLAG ? "}:records:"
                             : part_is_segment(part)   ? "}:segment:"
                                                       : "}:checkpoint:";
        uint32_t segment = ((part & ~LARGE_RECORDS_FLAG) - PART_FIRST_NUMBERED) / 2;
        return numbered_key(keys, tag, suffix, segment);
    }
    if (part < PART_FIRST_NUMBERED) {
        return tagged_key(keys, tag, part == PART_FORMAT_1_LOG ? "}:log" : "}:forgotten");
    }
    return numbered_key(keys, tag, "}:layer:", part - PART_FIRST_NUMBERED);
}

const char *key_of_stage(struct redis_keys *keys, const struct settings *settings, uint32_t shard,
                         uint64_t number) {
    return numbered_key(keys, tag_of(keys, settings, shard), "}:stage:", number);
}

// The journal can have a shard's tag, and then only the suffix tells their keys apart.
bool key_is_part_of(struct redis_keys *keys, const struct settings *settings, uint32_t shard,
                    const char *key) {
    static const char *const suffixes[][3] = {{"}:layer:", "}:log", "}:forgotten"},
                                              {"}:segment:", "}:records:", "}:checkpoint:"}};
    bool is_part = false;
    for (size_t i = 0; i < COUNT_OF(suffixes[0]); i++) {
        const char *suffix = suffixes[shard == journal_shard(settings)][i];
        is_part |=
            span_starts_with(span_of(key), tagged_key(keys, tag_of(keys, settings, shard), suffix));
    }
    return is_part;
}

void keys_pattern(const struct redis_keys *keys, struct buffer *pattern) {
    for (size_t i = 0; i < keys->prefix_size; i++) {
        char byte = keys->text.data[i];
        buffer_printf(pattern, strchr("*?[]\\", byte) ? "\\%c" : "%c", byte);
    }
    buffer_printf(pattern, ":{*}:*");
}

#define KEY_FORM                                                                                   \
    "^([^%{}]|%25|%7B|%7D)+:[{][0-9]+[}]:"                                                         \
    "(root|head|journal|log|forgotten|(layer|stage|segment|records|checkpoint):[0-9]+)$"

// The key has a NUL after it, as all of hiredis's strings do.
bool key_owner(struct span key, struct buffer *name) {
    static regex_t form;
    if (form.re_nsub == 0 && regcomp(&form, KEY_FORM, REG_EXTENDED) != 0) {
        return false;
    }
    if (strlen(key.data) != key.size || regexec(&form, key.data, 0, NULL, 0) != 0) {
        return false;
    }
    name->size = 0;
    for (const char *next = key.data; next[1] != '{'; next += *next == '%' ? 3 : 1) {
        long byte = *next == '%' ? strtol((char[]){next[1], next[2], '\0'}, NULL, 16) : *next;
        buffer_printf(name, "%c", (char)byte);
    }
    return true;
}
