// A name is kept as its hash alone, so that millions fit. Among five million names, a site is
// taken for another about once in 10^12 lookups.
#include "key/site_choice.h"

#include "key/site.h"
#include "key/text.h"

#include <arpa/inet.h>

#define SKIPPED_BIT ((uint64_t)1)
#define MOST_DOTS 63 // in a listed name, for `dot_counts`
#define SLOTS_PER_SIEVE_WORD 8
#define URLS_AT_ONCE 32
#define NAMES_AHEAD 16 // whose slots are fetched while the table is filled

bool site_choice_set_part(struct site_choice *choice, const char *text, struct error *error) {
    struct span rest = span_of(text);
    struct span first;
    size_t part = 0;
    size_t count = 0;
    if (!next_item(&rest, '/', &first) || !parse_digits(first, &part) ||
        !parse_digits(rest, &count) || part < 1 || part > count || count > UINT32_MAX) {
        return fail(error, "'%s' is not K/N with K from 1 to N, such as 2/8", text);
    }
    choice->part = (uint32_t)part;
    choice->part_count = (uint32_t)count;
    return true;
}

// The table: open addressing, with 0 for a free slot. An entry is a name's hash, with its lowest
// bit given over to the list. Most sites are in no list, so a sieve stands before the table: a
// Bloom filter of 11 bits a name, which the processor's cache holds much better.

static uint64_t entry_of(struct span name) {
    return MAX(site_hash(name) & ~SKIPPED_BIT, 2);
}

static size_t slots_for(size_t name_count) {
    return name_count + name_count / 3 + 1;
}

// The sieve's words follow the slots.
static size_t table_size(size_t slot_count) {
    return (slot_count + slot_count / SLOTS_PER_SIEVE_WORD + 1) * sizeof(uint64_t);
}

static uint64_t *sieve_word_of(const struct site_choice *choice, uint64_t entry) {
    return &choice->table[choice->slot_count +
                          ((entry >> 32) * (choice->slot_count / SLOTS_PER_SIEVE_WORD) >> 32)];
}

static uint64_t sieve_bits_of(uint64_t entry) {
    const uint64_t one = 1;
    return one << (entry >> 2 & 63) | one << (entry >> 8 & 63) | one << (entry >> 14 & 63) |
           one << (entry >> 20 & 63);
}

static uint64_t *home_of(const struct site_choice *choice, uint64_t entry) {
    return &choice->table[(entry >> 32) * choice->slot_count >> 32];
}

// The slot that has the name, or else the free one where it would go.
static uint64_t *find(const struct site_choice *choice, uint64_t entry) {
    uint64_t *slot = home_of(choice, entry);
    while (*slot != 0 && (*slot ^ entry) > SKIPPED_BIT) {
        slot = slot + 1 < choice->table + choice->slot_count ? slot + 1 : choice->table;
    }
    return slot;
}

void site_choice_seal(struct site_choice *choice) {
    const uint64_t *entries = (const void *)choice->added.data;
    size_t count = choice->added.size / sizeof *entries;
    if (count == 0) {
        return;
    }
    choice->slot_count = slots_for(count);
    choice->table = pages_allocate_filled(table_size(choice->slot_count));
    for (size_t i = 0; i < count; i++) {
        uint64_t later = entries[MIN(i + NAMES_AHEAD, count - 1)];
        __builtin_prefetch(home_of(choice, later));
        __builtin_prefetch(sieve_word_of(choice, later));
        *sieve_word_of(choice, entries[i]) |= sieve_bits_of(entries[i]);
        *find(choice, entries[i]) |= entries[i];
    }
    buffer_free(&choice->added);
}

size_t site_choice_memory(const struct site_choice *choice) {
    size_t count = choice->added.size / sizeof(uint64_t);
    return choice->added.size + table_size(choice->slot_count + slots_for(count));
}

void site_choice_free(struct site_choice *choice) {
    buffer_free(&choice->added);
    if (choice->table) {
        pages_free(choice->table, table_size(choice->slot_count));
    }
    *choice = (struct site_choice){0};
}

// Lists, as users and public blocklists write them

static bool add_site(struct site_choice *choice, enum site_list list, struct span site) {
    size_t dots = 0;
    for (size_t i = 0; i < site.size; i++) {
        dots += site.data[i] == '.';
    }
    if (site.size == 0 || dots > MOST_DOTS) {
        return false;
    }
    choice->dot_counts |= (uint64_t)1 << dots;
    *(uint64_t *)buffer_extend(&choice->added, sizeof(uint64_t)) =
        entry_of(site) | (list == SITES_SKIPPED ? SKIPPED_BIT : 0);
    return true;
}

bool site_choice_add_name(struct site_choice *choice, enum site_list list, struct span name,
                          struct error *error) {
    struct site_room room;
    return add_site(choice, list, site_named(name, &room)) ||
           fail(error, "'%.*s' is not a site's name, such as a.example or *.a.example",
                (int)MIN(name.size, 200), name.data);
}

static struct span take_word(struct span *text) {
    struct span word = {text->data, 0};
    while (word.size < text->size && !is_blank(word.data[word.size])) {
        word.size++;
    }
    *text = trim(span_after(*text, word.size));
    return word;
}

static bool is_address(struct span word) {
    char text[INET6_ADDRSTRLEN] = "";
    struct in6_addr address;
    struct span before_zone = span_between(word.data, span_find(word, '%'));
    memcpy(text, before_zone.data, MIN(before_zone.size, sizeof text - 1));
    return inet_pton(AF_INET, text, &address) == 1 || inet_pton(AF_INET6, text, &address) == 1;
}

bool site_choice_add_line(struct site_choice *choice, enum site_list list, struct span line,
                          struct error *error) {
    line = trim(line);
    struct site_room room;
    struct span site = line.size > 0 ? site_named(line, &room) : line;
    if (site.size > 0 && add_site(choice, list, site)) {
        return true; // as for most lines
    }
    struct span names = span_between(line.data, span_find(line, '#'));
    bool ends_at_word = names.size < line.size && names.size > 0 && !is_blank(span_end(names)[-1]);
    struct span first = take_word(&names);
    // "a.example##.ad" has no comment: it is an ad blocker's rule for one part of a page.
    if (names.size == 0 && !ends_at_word) {
        return first.size == 0 || site_choice_add_name(choice, list, first, error);
    }
    if (names.size == 0 || !is_address(first)) {
        return site_choice_add_name(choice, list, line, error);
    }
    // Names without a dot are the machine's own, and "local" would cover a whole domain.
    while (names.size > 0) {
        struct span name = take_word(&names);
        if (span_has(name, '.') && !site_choice_add_name(choice, list, name, error)) {
            return false;
        }
    }
    return true;
}

// Deciding

// The entries that could cover a site, shortest first.
struct candidates {
    uint64_t entries[MOST_DOTS + 1];
    size_t count;
};

static void fetch_candidates(const struct site_choice *choice, struct span site,
                             struct candidates *candidates) {
    candidates->count = 0;
    struct span before = site;
    for (uint64_t wanted = choice->dot_counts; wanted != 0 && before.size > 0; wanted >>= 1) {
        const char *dot = memrchr(before.data, '.', before.size);
        before = span_between(site.data, dot ? dot : site.data);
        if (wanted & 1) {
            uint64_t entry = entry_of(span_between(dot ? dot + 1 : site.data, span_end(site)));
            __builtin_prefetch(sieve_word_of(choice, entry));
            candidates->entries[candidates->count++] = entry;
        }
    }
}

static bool lists_allow(const struct site_choice *choice, const struct candidates *candidates) {
    for (size_t i = candidates->count; i-- > 0;) {
        uint64_t entry = candidates->entries[i];
        bool may_be_listed = (sieve_bits_of(entry) & ~*sieve_word_of(choice, entry)) == 0;
        uint64_t found = may_be_listed ? *find(choice, entry) : 0;
        if (found != 0) {
            return !(found & SKIPPED_BIT);
        }
    }
    return !choice->has_wanted_list;
}

static bool is_in_part(const struct site_choice *choice, struct span site) {
    return choice->part_count <= 1 || site_hash(site) % choice->part_count + 1 == choice->part;
}

bool site_choice_decide(const struct site_choice *choice, const struct span *urls, size_t count,
                        bool *is_handled) {
    struct candidates candidates[URLS_AT_ONCE];
    struct site_room room;
    bool has_met_site = false;
    for (size_t first = 0; first < count; first += URLS_AT_ONCE) {
        size_t end = MIN(first + URLS_AT_ONCE, count);
        for (size_t i = first; i < end; i++) {
            struct span site = site_of(urls[i], &room);
            has_met_site |= site.size > 0;
            is_handled[i] = is_in_part(choice, site);
            fetch_candidates(choice, site, &candidates[i - first]);
        }
        for (size_t i = first; i < end; i++) {
            is_handled[i] = is_handled[i] && lists_allow(choice, &candidates[i - first]);
        }
    }
    return has_met_site;
}
