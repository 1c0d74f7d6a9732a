#include "run/backlog.h"

#include "key/site.h"
#include "run/job.h"

// The schedule knows a line by its offset in the log, in these units.
#define UNIT ((size_t)8)
#define LARGEST_LOG (UNIT * (size_t)(MIN(UINT32_MAX, SIZE_MAX / UNIT) / 2))

// The gaps are closed when they are half of the log, or this share of it if there is no room.
#define LEAST_GAP_SHARE 32

#define INDEX_MEMORY_PER_LINE 48

// In the log, it is followed by the work's detail, the text, and the URL unless that is the text.
struct waiting_line {
    struct digest digest;
    const char *file_name;
    uint64_t line_number;
    uint32_t size;   // with all that
    uint32_t number; // in the schedule; 0 once it has had its turn
    uint32_t text_size;
    uint32_t url_size : 24; // 0 if it is the text
    uint32_t detail_size : 8;
};

_Static_assert(MAX_SEEDS * sizeof(uint32_t) <= UINT8_MAX, "a detail's size fits its field");

void backlog_free(struct backlog *backlog) {
    schedule_free(&backlog->schedule);
    buffer_free(&backlog->log);
    entries_free(&backlog->expected);
}

static size_t memory_of(const struct backlog *backlog) {
    return backlog->log.size + schedule_memory(&backlog->schedule) +
           entries_memory(&backlog->expected);
}

size_t backlog_memory_with(const struct backlog *backlog, const struct batch *batch) {
    size_t count = batch->work.count;
    size_t line_size = sizeof(struct waiting_line) + UNIT + batch->work.detail_size +
                       batch_text_size(BATCH_WITH_TEXT) + SCHEDULE_MEMORY_PER_LINE +
                       INDEX_MEMORY_PER_LINE;
    size_t added = count ? count * line_size + batch->ends[count] + ARGUMENT_LIMIT : 0;
    return MAX(memory_of(backlog), MIN(memory_of(backlog) + added, backlog->memory_limit));
}

bool backlog_expect(struct backlog *backlog, const struct digest *digest) {
    const struct entry *entry = entries_find(&backlog->expected, digest->fingerprint, 0);
    if (entry && entry->state == ENTRY_HELD) {
        return false;
    }
    entries_add(&backlog->expected, (struct entry){digest->fingerprint, .state = ENTRY_HELD});
    backlog->expected_count++;
    return true;
}

static void close_gaps(struct backlog *backlog) {
    struct buffer *log = &backlog->log;
    size_t kept = 0;
    for (size_t at = 0, size; at < log->size; at += size) {
        const struct waiting_line *line = (struct waiting_line *)(log->data + at);
        size = line->size;
        if (line->number) {
            schedule_rename(&backlog->schedule, line->number, (uint32_t)(kept / UNIT));
            memmove(log->data + kept, line, size);
            kept += size;
        }
    }
    *log = (struct buffer){reallocate(log->data, kept, 1), kept, kept};
    backlog->gap_size = 0;
}

static bool fits(const struct backlog *backlog, size_t size) {
    return memory_of(backlog) + size <= MIN(backlog->memory_limit, LARGEST_LOG);
}

bool backlog_make_room(struct backlog *backlog, size_t size) {
    if (backlog->gap_size > backlog->log.size / (fits(backlog, size) ? 2 : LEAST_GAP_SHARE)) {
        close_gaps(backlog);
    }
    return schedule_has_room(&backlog->schedule) &&
           (backlog_is_empty(backlog) || (!backlog->lent_text.data && fits(backlog, size)));
}

void backlog_add(struct backlog *backlog, const struct batch *batch, uint32_t line) {
    const struct origin *origin = &batch->origins[line];
    struct span text = batch_line(batch, line);
    // A URL of this size is refused, whatever follows.
    struct span url = {origin->url.data, MIN(origin->url.size, ARGUMENT_LIMIT)};
    if (backlog_is_empty(backlog) && !fits(backlog, text.size)) {
        backlog->lent_text = text;
        text.size = 0;
    }
    url.size = span_equal(url, text) ? 0 : url.size;
    size_t detail_size = batch->work.detail_size;
    size_t size = roundup(sizeof(struct waiting_line) + detail_size + text.size + url.size, UNIT);
    uint64_t site = site_hash(site_of(origin->url, &(struct site_room){0}));
    uint32_t number = schedule_add(&backlog->schedule, site, (uint32_t)(backlog->log.size / UNIT));
    struct waiting_line *copy = buffer_extend(&backlog->log, size);
    *copy = (struct waiting_line){
        batch->work.digests[line], origin->file_name,   origin->line,        (uint32_t)size, number,
        (uint32_t)text.size,       url.size & 0xffffff, (uint8_t)detail_size};
    char *at = (char *)(copy + 1);
    if (detail_size > 0) {
        at = mempcpy(at, work_detail(&batch->work, line), detail_size);
    }
    memcpy(mempcpy(at, text.data, text.size), url.data, url.size);
}

void backlog_begin_turn(struct backlog *backlog, struct turn *turn) {
    struct waiting_line *line =
        (struct waiting_line *)(backlog->log.data + schedule_begin_turn(&backlog->schedule) * UNIT);
    char *detail = (char *)(line + 1);
    struct span text = {detail + line->detail_size, line->text_size};
    struct span url = line->url_size ? (struct span){text.data + text.size, line->url_size} : text;
    text = backlog->lent_text.data ? backlog->lent_text : text;
    *turn = (struct turn){
        .batch = {.work = {&line->digest, detail, &turn->claim, &turn->absent_since, &turn->verdict,
                           1, .detail_size = line->detail_size},
                  .text = text.data,
                  .ends = turn->ends,
                  .origins = &turn->origin},
        .ends = {0, (uint32_t)text.size},
        .origin = {url, line->file_name, line->line_number},
    };
    line->number = 0;
    backlog->gap_size += line->size;
    entries_find(&backlog->expected, line->digest.fingerprint, 0)->state = ENTRY_FREE;
    entries_tidy(&backlog->expected, --backlog->expected_count);
}

void backlog_end_turn(struct backlog *backlog) {
    backlog->lent_text = (struct span){0};
    schedule_end_turn(&backlog->schedule);
}
