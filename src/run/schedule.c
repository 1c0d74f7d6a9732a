#include "run/schedule.h"

#define BUCKET_COUNT (MOST_WAITING_LINES / 2)

// Sites that came while few lines waited are due early. Without slack they would take every turn.
#define SLACK 2

// Each struct of a pool begins with a number, which links it to the next while it is free.
struct line {
    uint32_t next; // of its site
    uint32_t name;
};

struct site {
    uint32_t next_in_bucket;
    uint32_t next_resting;
    uint32_t first_line;
    uint32_t last_line;
    uint64_t hash;
    int64_t rest_end;
    uint64_t due; // as a count of turns
    uint32_t line_count;
    uint32_t job_count;
    uint32_t heap_position; // from 1; 0 unless it is ready
    bool is_resting;
};

_Static_assert(sizeof(struct line) + sizeof(struct site) + sizeof(uint32_t) <=
                   SCHEDULE_MEMORY_PER_LINE,
               "a line can bring a site, and its place in the heap");

static void *pool_item(const struct pool *pool, size_t size, uint32_t number) {
    return pool->items.data + (number - 1) * size;
}

static uint32_t pool_take(struct pool *pool, size_t size) {
    uint32_t number = pool->first_free;
    pool->used_count++;
    if (!number) {
        buffer_extend(&pool->items, size);
        return pool->used_count;
    }
    pool->first_free = *(uint32_t *)pool_item(pool, size, number);
    return number;
}

static void pool_give_back(struct pool *pool, size_t size, uint32_t number) {
    *(uint32_t *)pool_item(pool, size, number) = pool->first_free;
    pool->first_free = number;
    pool->used_count--;
}

static struct line *line_at(const struct schedule *schedule, uint32_t number) {
    return pool_item(&schedule->lines, sizeof(struct line), number);
}

static struct site *site_at(const struct schedule *schedule, uint32_t number) {
    return pool_item(&schedule->sites, sizeof(struct site), number);
}

// The link that leads to the site, or else the 0 at the end of its bucket.
static uint32_t *link_to(const struct schedule *schedule, uint64_t hash) {
    uint32_t *link = &schedule->buckets[hash % BUCKET_COUNT];
    while (*link && site_at(schedule, *link)->hash != hash) {
        link = &site_at(schedule, *link)->next_in_bucket;
    }
    return link;
}

// The heap of ready sites

static uint32_t *heap_at(const struct schedule *schedule, uint32_t position) {
    return (uint32_t *)schedule->ready.data + position - 1;
}

static uint64_t due_at(const struct schedule *schedule, uint32_t position) {
    return site_at(schedule, *heap_at(schedule, position))->due;
}

static void put_in_heap(struct schedule *schedule, uint32_t position, uint32_t site) {
    *heap_at(schedule, position) = site;
    site_at(schedule, site)->heap_position = position;
}

static void raise_in_heap(struct schedule *schedule, uint32_t position, uint32_t site) {
    for (; position > 1 && due_at(schedule, position / 2) > site_at(schedule, site)->due;
         position /= 2) {
        put_in_heap(schedule, position, *heap_at(schedule, position / 2));
    }
    put_in_heap(schedule, position, site);
}

static uint32_t pop_heap(struct schedule *schedule) {
    uint32_t last = (uint32_t)(schedule->ready.size / sizeof last);
    uint32_t top = *heap_at(schedule, 1);
    uint32_t position = 1;
    for (uint32_t child; (child = 2 * position) < last; position = child) {
        child += child + 1 < last && due_at(schedule, child + 1) < due_at(schedule, child);
        if (due_at(schedule, child) >= due_at(schedule, last)) {
            break;
        }
        put_in_heap(schedule, position, *heap_at(schedule, child));
    }
    put_in_heap(schedule, position, *heap_at(schedule, last));
    site_at(schedule, top)->heap_position = 0;
    schedule->ready.size -= sizeof last;
    return top;
}

// After any change to a site: it may be due sooner or ready now, or there may be nothing left to
// know of it.
static void review(struct schedule *schedule, uint32_t number) {
    struct site *site = site_at(schedule, number);
    if (site->line_count > 0) {
        uint32_t stride = SLACK * schedule->lines.used_count / site->line_count;
        site->due = MIN(site->due, schedule->turn_count + stride);
    }
    if (site->is_resting) {
        return;
    }
    if (site->heap_position) {
        raise_in_heap(schedule, site->heap_position, number);
    } else if (site->line_count > 0 && site->job_count < schedule->most_jobs) {
        buffer_extend(&schedule->ready, sizeof number);
        raise_in_heap(schedule, (uint32_t)(schedule->ready.size / sizeof number), number);
    } else if (site->line_count == 0 && site->job_count == 0) {
        *link_to(schedule, site->hash) = site->next_in_bucket;
        pool_give_back(&schedule->sites, sizeof *site, number);
    }
}

void schedule_free(struct schedule *schedule) {
    buffer_free(&schedule->lines.items);
    buffer_free(&schedule->sites.items);
    buffer_free(&schedule->ready);
    free(schedule->buckets);
}

size_t schedule_memory(const struct schedule *schedule) {
    return schedule->lines.items.size + schedule->sites.items.size + schedule->ready.capacity +
           BUCKET_COUNT * sizeof *schedule->buckets;
}

bool schedule_has_room(const struct schedule *schedule) {
    return schedule->lines.used_count < MOST_WAITING_LINES &&
           schedule->sites.used_count < MOST_WAITING_LINES;
}

static uint32_t find_or_add_site(struct schedule *schedule, uint64_t hash) {
    if (!schedule->buckets) {
        schedule->buckets = allocate(BUCKET_COUNT, sizeof *schedule->buckets);
    }
    uint32_t number = *link_to(schedule, hash);
    if (!number) {
        number = pool_take(&schedule->sites, sizeof(struct site));
        *site_at(schedule, number) = (struct site){.hash = hash, .due = UINT64_MAX};
        *link_to(schedule, hash) = number; // anew, since the pool may have moved
    }
    return number;
}

uint32_t schedule_add(struct schedule *schedule, uint64_t site_hash, uint32_t name) {
    uint32_t line = pool_take(&schedule->lines, sizeof(struct line));
    *line_at(schedule, line) = (struct line){.name = name};
    uint32_t number = find_or_add_site(schedule, site_hash);
    struct site *site = site_at(schedule, number);
    *(site->first_line ? &line_at(schedule, site->last_line)->next : &site->first_line) = line;
    site->last_line = line;
    site->line_count++;
    review(schedule, number);
    return line;
}

void schedule_rename(struct schedule *schedule, uint32_t line, uint32_t name) {
    line_at(schedule, line)->name = name;
}

int64_t schedule_next_change(const struct schedule *schedule) {
    return schedule->first_resting ? site_at(schedule, schedule->first_resting)->rest_end
                                   : INT64_MAX;
}

bool schedule_is_ready(struct schedule *schedule, int64_t now) {
    while (schedule_next_change(schedule) <= now) {
        uint32_t number = schedule->first_resting;
        schedule->first_resting = site_at(schedule, number)->next_resting;
        site_at(schedule, number)->is_resting = false;
        review(schedule, number);
    }
    return schedule->ready.size > 0;
}

uint32_t schedule_begin_turn(struct schedule *schedule) {
    schedule->turn = pop_heap(schedule);
    struct site *site = site_at(schedule, schedule->turn);
    struct line line = *line_at(schedule, site->first_line);
    pool_give_back(&schedule->lines, sizeof line, site->first_line);
    site->first_line = line.next;
    site->line_count--;
    site->due = UINT64_MAX;
    schedule->turn_count++;
    return line.name;
}

void schedule_end_turn(struct schedule *schedule) {
    review(schedule, schedule->turn);
    schedule->turn = 0;
}

uint32_t schedule_note_start(struct schedule *schedule, int64_t now) {
    struct site *site = site_at(schedule, schedule->turn);
    site->job_count++;
    site->is_resting = true;
    site->rest_end = now + schedule->delay;
    site->next_resting = 0;
    *(schedule->first_resting ? &site_at(schedule, schedule->last_resting)->next_resting
                              : &schedule->first_resting) = schedule->turn;
    schedule->last_resting = schedule->turn;
    return schedule->turn;
}

void schedule_note_end(struct schedule *schedule, uint32_t site_number) {
    site_at(schedule, site_number)->job_count--;
    review(schedule, site_number);
}
