#include "store/redis/keys.h"

#include "redis/topology.h"

static const char escaped[] = "%{}";
static const char *const escapes[] = {"%25", "%7B", "%7D"};

#define NO_NUMBER UINT64_MAX

void keys_init(struct redis_keys *keys, const char *name) {
    *keys = (struct redis_keys){.name = name};
    for (; *name; name++) {
        const char *special = strchr(escaped, *name);
        struct span text = special ? span_of(escapes[special - escaped]) : (struct span){name, 1};
        buffer_append(&keys->prefix, text.data, text.size);
    }
}

void keys_free(struct redis_keys *keys) {
    buffer_free(&keys->prefix);
    buffer_free(&keys->scratch);
}

struct redis_key key_of_name(const struct redis_keys *keys) {
    return (struct redis_key){span_of(keys->name), cluster_slot(span_of(keys->name))};
}

// printf() would be a good part of a small exchange.
static void append_number(struct buffer *text, uint64_t number) {
    char digits[20];
    char *first = digits + sizeof digits;
    do {
        *--first = (char)('0' + number % 10);
    } while ((number /= 10) > 0);
    buffer_append(text, first, (size_t)(digits + sizeof digits - first));
}

// The smallest number in the name's slot. Every slot has one below 110,000.
static uint32_t side_tag(struct redis_keys *keys) {
    uint16_t slot = key_of_name(keys).slot;
    while (!keys->has_side_tag) {
        keys->scratch.size = 0;
        append_number(&keys->scratch, keys->side_tag);
        keys->has_side_tag = cluster_slot(buffer_span(&keys->scratch)) == slot;
        keys->side_tag += !keys->has_side_tag;
    }
    return keys->side_tag;
}

static struct redis_key tagged_key(struct redis_keys *keys, uint32_t tag, const char *suffix,
                                   uint64_t number) {
    struct buffer *text = &keys->scratch;
    text->size = 0;
    buffer_append(text, keys->prefix.data, keys->prefix.size);
    buffer_append(text, ":{", 2);
    append_number(text, tag);
    buffer_append(text, "}:", 2);
    buffer_append(text, suffix, strlen(suffix));
    if (number != NO_NUMBER) {
        append_number(text, number);
    }
    *buffer_reserve(text, 1) = '\0';
    return (struct redis_key){buffer_span(text), cluster_slot(buffer_span(text))};
}

// The id spreads the journals of different filters over a Cluster.
static uint32_t tag_of(struct redis_keys *keys, const struct settings *settings, uint32_t shard) {
    if (settings->scheme == SCHEME_SIMPLEHASH) {
        return side_tag(keys);
    }
    return shard == journal_shard(settings) ? (uint32_t)(settings->id >> 32) % MAX_SHARDS : shard;
}

struct redis_key key_of_root(struct redis_keys *keys, enum scheme scheme) {
    return scheme == SCHEME_SIMPLEHASH ? tagged_key(keys, side_tag(keys), "root", NO_NUMBER)
                                       : key_of_name(keys);
}

struct redis_key key_of_head(struct redis_keys *keys, const struct settings *settings,
                             uint32_t shard) {
    return tagged_key(keys, tag_of(keys, settings, shard),
                      shard == journal_shard(settings) ? "journal" : "head", NO_NUMBER);
}

struct redis_key key_of_part(struct redis_keys *keys, const struct settings *settings,
                             uint32_t shard, uint32_t part) {
    if (part == PART_BITMAP) {
        return key_of_name(keys);
    }
    uint32_t tag = tag_of(keys, settings, shard);
    if (shard == journal_shard(settings)) {
        const char *name = part & LARGE_RECORDS_FLAG ? "records:"
                           : part_is_segment(part)   ? "segment:"
                                                     : "checkpoint:";
        return tagged_key(keys, tag, name, ((part & ~LARGE_RECORDS_FLAG) - PART_FIRST_LAYER) / 2);
    }
    if (part < PART_FIRST_LAYER) {
        return tagged_key(keys, tag, part == PART_FORMAT_1_LOG ? "log" : "forgotten", NO_NUMBER);
    }
    return tagged_key(keys, tag, "layer:", part - PART_FIRST_LAYER);
}

struct redis_key key_of_stage(struct redis_keys *keys, const struct settings *settings,
                              uint32_t shard, uint64_t number) {
    return tagged_key(keys, tag_of(keys, settings, shard), "stage:", number % NO_NUMBER);
}

const char *keys_pattern(struct redis_keys *keys) {
    keys->scratch.size = 0;
    for (size_t i = 0; i < keys->prefix.size; i++) {
        char byte = keys->prefix.data[i];
        buffer_printf(&keys->scratch, "%s%c", strchr("*?[]\\", byte) ? "\\" : "", byte);
    }
    buffer_printf(&keys->scratch, ":{*}:*");
    return keys->scratch.data;
}

static bool take_text(struct span *rest, const char *text) {
    bool is_there = span_starts_with(*rest, text);
    *rest = span_after(*rest, is_there ? strlen(text) : 0);
    return is_there;
}

static bool take_number(struct span *rest) {
    size_t size = 0;
    while (size < rest->size && rest->data[size] >= '0' && rest->data[size] <= '9') {
        size++;
    }
    *rest = span_after(*rest, size);
    return size > 0;
}

static bool take_suffix(struct span *rest) {
    if (take_text(rest, "layer:") || take_text(rest, "stage:") || take_text(rest, "segment:") ||
        take_text(rest, "records:") || take_text(rest, "checkpoint:")) {
        return take_number(rest);
    }
    return take_text(rest, "root") || take_text(rest, "head") || take_text(rest, "journal") ||
           take_text(rest, "log") || take_text(rest, "forgotten");
}

static bool take_name_byte(struct span *rest, struct buffer *name) {
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        if (take_text(rest, escapes[i])) {
            buffer_append(name, &escaped[i], 1);
            return true;
        }
    }
    // strchr() finds a NUL too, which no name can hold.
    if (rest->size == 0 || strchr(escaped, rest->data[0])) {
        return false;
    }
    buffer_append(name, rest->data, 1);
    *rest = span_after(*rest, 1);
    return true;
}

bool key_owner(struct span key, struct buffer *name) {
    name->size = 0;
    while (!take_text(&key, ":{")) {
        if (!take_name_byte(&key, name)) {
            return false;
        }
    }
    *buffer_reserve(name, 1) = '\0';
    return name->size > 0 && take_number(&key) && take_text(&key, "}:") && take_suffix(&key) &&
           key.size == 0;
}
