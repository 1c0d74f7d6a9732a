// Appends to the journal, and reads it on.
//
// A segment lies at the start of zeroed room, and ends at the first record that is not intact.
// Each stored checksum is mixed with the one before, so what a kill or a power cut leaves behind a
// gap never counts again. An appender pins the segment. If that takes too long, or the room is used
// up, it moves the segment; an append counts only if the pointer has not changed around it.
#include "store/local/parts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#define MARK_SIZE sizeof(uint64_t)
#define FIRST_READ_SIZE KIB

// A process that keeps the segment pinned for longer is stopped or stuck.
#define LONGEST_PIN_WAIT SECOND
#define TURNS_OFFSET (SOURCE_ID_OFFSET + 8) // bytes that are only locked
#define TURN_COUNT 16
#define FIRST_PIN_PAUSE 20
#define LONGEST_PIN_PAUSE (2 * MILLISECOND)

// What other records must leave of the room, so that essential ones get through a full disk.
#define RESERVE_SIZE (16 * KIB)
#define GROWTH_FACTOR 4
#define MOST_DOUBLED_SIZE (512 * KIB) // one this small may stay when the run ends
#define MOST_GROWTH (48 * MIB)

// A record this large starts on its way to the disk at once, so that the next sync waits less.
#define MIN_WRITTEN_BACK_SIZE (256 * KIB)

static uint64_t chained(uint64_t checksum, uint64_t mark) {
    return checksum ^ mark * 0x9e3779b97f4a7c15;
}

// Records also leave half their own size, for the runs that their fold must write before it can
// delete them.
static uint64_t room_for(uint64_t size) {
    return size + size / 2 + RESERVE_SIZE;
}

// The bytes of a segment from a header's length before a cursor, as far as they have been read.
struct reading {
    int fd;
    uint64_t start; // in the file
    size_t limit;
    struct buffer *bytes;
    bool has_failed;
};

static bool read_up_to(struct reading *reading, size_t size) {
    struct buffer *bytes = reading->bytes;
    if (size > bytes->size && size <= reading->limit) {
        size_t wanted =
            MIN(MAX(size + FIRST_READ_SIZE, 2 * bytes->size), reading->limit) - bytes->size;
        ssize_t count = read_all_at(reading->fd, buffer_reserve(bytes, wanted), wanted,
                                    reading->start + bytes->size);
        reading->has_failed |= count < 0;
        bytes->size += (size_t)MAX(count, 0);
    }
    return size <= bytes->size;
}

static void read_records(struct reading *reading, struct exchange *exchange) {
    size_t end = SEGMENT_HEADER_SIZE;
    while (!exchange->has_more && read_up_to(reading, end + JOURNAL_HEADER_SIZE)) {
        size_t size = load_u32(reading->bytes->data + end);
        if (size < JOURNAL_HEADER_SIZE || size > MAX_APPENDED_SIZE ||
            !read_up_to(reading, end + size)) {
            break;
        }
        char *checksum = reading->bytes->data + end + size - MARK_SIZE;
        uint64_t stored = load_u64(checksum);
        store_u64(checksum, chained(stored, exchange->cursor.mark));
        if (!record_is_intact((struct span){reading->bytes->data + end, size})) {
            break;
        }
        exchange->cursor.mark = stored;
        end += size;
        exchange->has_more = end > MAX_TAIL_SIZE - MAX_APPENDED_SIZE;
    }
    exchange->cursor.offset += (uint32_t)(end - SEGMENT_HEADER_SIZE);
    reading->bytes->size = end;
}

static bool read_tail(struct local_store *local, const struct extent *extent,
                      struct exchange *exchange, struct error *error) {
    struct journal_cursor *cursor = &exchange->cursor;
    size_t skipped = cursor->offset - SEGMENT_HEADER_SIZE;
    struct reading reading = {local->fd, extent->offset + skipped,
                              MIN(extent->size - MIN(skipped, extent->size), MAX_TAIL_SIZE + KIB),
                              .bytes = exchange->buffer};
    exchange->buffer->size = 0;
    exchange->has_more = false;
    exchange->is_broken = !read_up_to(&reading, SEGMENT_HEADER_SIZE) ||
                          load_u64(exchange->buffer->data + MARK_SIZE) != cursor->mark;
    if (!exchange->is_broken) {
        if (skipped == 0) {
            local->synced =
                (struct journal_cursor){cursor->part, .offset = load_u32(exchange->buffer->data)};
        }
        read_records(&reading, exchange);
    }
    return !reading.has_failed || fail_errno(error, "cannot read %s", local->store.description);
}

static bool write_record(struct local_store *local, const struct extent *extent,
                         struct exchange *exchange, struct error *error) {
    struct buffer *record = exchange->record;
    uint64_t offset = extent->offset + exchange->cursor.offset;
    char *checksum = record->data + record->size - MARK_SIZE;
    uint64_t plain = load_u64(checksum);
    exchange->cursor.mark = chained(plain, exchange->cursor.mark);
    exchange->cursor.offset += (uint32_t)record->size;
    store_u64(checksum, exchange->cursor.mark);
    exchange->is_appended = write_all_at(local->fd, record->data, record->size, offset) ||
                            fail_errno(error, "cannot write %s", local->store.description);
    store_u64(checksum, plain);
    buffer_append(exchange->buffer, record->data, record->size);
    if (record->size >= MIN_WRITTEN_BACK_SIZE && local->path) {
        sync_file_range(local->fd, (off_t)offset, (off_t)record->size, SYNC_FILE_RANGE_WRITE);
    }
    return exchange->is_appended;
}

// One try, with the segment where the journal's pointer says.
struct pending_append {
    uint64_t pointer;
    struct extent extent;
    bool is_pinned;
    uint64_t needed_size; // not 0 if the segment must move first
    bool is_current;      // the pointer had not changed by the end
};

static bool check_pointer(struct local_store *local, struct pending_append *pending,
                          struct error *error) {
    const struct directory *directory =
        table_load(&local->table, journal_shard(&local->settings), error);
    pending->is_current = directory && directory->pointer == pending->pointer;
    return directory != NULL;
}

static bool read_and_append(struct local_store *local, struct pending_append *pending,
                            struct exchange *exchange, struct error *error) {
    if (!read_tail(local, &pending->extent, exchange, error) ||
        !check_pointer(local, pending, error)) {
        return false;
    }
    if (!pending->is_current || exchange->is_broken || exchange->has_more) {
        return true;
    }
    if (exchange->cursor.part == local->synced.part &&
        exchange->cursor.offset < local->synced.offset) {
        return fail_part_damaged(error, &local->settings, journal_shard(&local->settings), 0);
    }
    if (!exchange->record) {
        return true;
    }
    uint64_t needed_size = exchange->cursor.offset + exchange->record->size;
    needed_size = exchange->is_essential ? needed_size : room_for(needed_size);
    // Another process has the pin, but is still appending: read on, rather than move the segment.
    if (!pending->is_pinned && exchange->buffer->size > SEGMENT_HEADER_SIZE) {
        exchange->has_more = true;
        return true;
    }
    if (!pending->is_pinned || needed_size > pending->extent.size) {
        pending->needed_size = needed_size;
        return true;
    }
    return write_record(local, &pending->extent, exchange, error) &&
           check_pointer(local, pending, error);
}

// A segment that must grow gets room to spare, and at least as much as an earlier one needed. But
// it leaves most of a disk that is nearly full to its own fold.
static bool move_segment(struct local_store *local, const struct pending_append *pending,
                         struct error *error) {
    uint64_t least = MAX(pending->needed_size, pending->extent.size);
    uint64_t size = least;
    if (least > pending->extent.size) {
        size = least * (least <= MOST_DOUBLED_SIZE ? 2 : GROWTH_FACTOR);
        size = local->largest_segment = MAX(MIN(size, least + MOST_GROWTH), local->largest_segment);
    }
    struct statvfs disk;
    if (fstatvfs(local->fd, &disk) == 0 && disk.f_blocks > 0) {
        size = MAX(least, MIN(size, (uint64_t)disk.f_bavail * disk.f_frsize / GROWTH_FACTOR));
    }
    uint32_t part = pending->extent.part;
    bool ok = local_resize_segment(local, pending->pointer, part, size, error);
    if (!ok && error->kind == ERROR_NO_ROOM && space_give_back(&local->space, true, error)) {
        ok = local_resize_segment(local, pending->pointer, part, least, error);
    }
    if (!ok && error->kind == ERROR_NO_ROOM) {
        space_give_back(&local->space, false, &(struct error){0});
    }
    return ok;
}

// Whether to stop waiting for the pin, and move the segment away from its holder. So that not all
// who wait do that at once, one may after a second, one more after two, after four and so on.
static bool may_pass_holder(struct local_store *local, int64_t waited) {
    for (uint64_t turn = 0; turn < TURN_COUNT && waited > LONGEST_PIN_WAIT << turn; turn++) {
        if (range_lock(local->fd, TURNS_OFFSET + turn, 1)) {
            return true;
        }
    }
    return false;
}

// Looks where the segment lies now, and pins it if that is wanted and can be done at once.
static bool find_segment(struct local_store *local, uint32_t part, bool pins,
                         struct pending_append *pending, struct error *error) {
    const struct directory *directory =
        table_load(&local->table, journal_shard(&local->settings), error);
    if (!directory) {
        return false;
    }
    const struct extent *extent = directory_find(directory, part);
    *pending = (struct pending_append){directory->pointer, .extent = *extent};
    pending->is_pinned = pins && extent->size > 0 && !(pending->pointer & POINTER_FROZEN) &&
                         range_lock(local->fd, extent->offset, extent->capacity);
    return true;
}

// An append waits for a while if another process is appending to the segment, or moving it. The pin
// is kept through a move, so that others wait for that instead of making their own.
static bool try_exchange(struct local_store *local, struct pending_append *pending,
                         struct exchange *exchange, struct error *error) {
    bool appends = exchange->record != NULL;
    for (int64_t waited = 0, pause = FIRST_PIN_PAUSE;; waited += pause) {
        if (!find_segment(local, exchange->cursor.part, appends, pending, error)) {
            return false;
        }
        if (!appends || pending->is_pinned || pending->extent.size == 0 ||
            may_pass_holder(local, waited)) {
            break;
        }
        pause = MIN(2 * pause, LONGEST_PIN_PAUSE);
        clock_pause(pause);
    }
    bool ok = read_and_append(local, pending, exchange, error) &&
              (pending->needed_size == 0 || move_segment(local, pending, error));
    if (appends) {
        range_unlock_all(local->fd);
    }
    return ok;
}

// A limit on the size of files also stops writes within one that is larger already. A claim could
// then get through, and the record that settles it not.
static bool check_size_limit(const struct local_store *local, struct error *error) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || local->table.file_size <= limit.rlim_cur) {
        return true;
    }
    errno = EFBIG;
    return fail_errno(error, "cannot write %s", local->store.description);
}

bool local_exchange(struct store *store, struct exchange *exchange, struct error *error) {
    struct local_store *local = as_local(store);
    if (!local_check_file(local, error) ||
        (exchange->record && !local_note_writing(local, error)) ||
        (exchange->record && !exchange->is_essential && !check_size_limit(local, error)) ||
        (exchange->seals && !local_barrier(local, error))) {
        return false;
    }
    const struct exchange request = *exchange;
    struct pending_append pending;
    do {
        *exchange = request;
        if (!try_exchange(local, &pending, exchange, error)) {
            *exchange = request;
            return false;
        }
    } while (!pending.is_current || pending.needed_size > 0);
    if (!exchange->is_broken) {
        exchange->tail = span_after(buffer_span(exchange->buffer), SEGMENT_HEADER_SIZE);
        if (exchange->cursor.part > local->last_read.part) {
            local->earlier_read = local->last_read;
        }
        local->last_read = exchange->cursor;
        local->last_pointer = pending.pointer;
    }
    return true;
}

// Writes into the segment's header how far it is synced. If it later ends before that point, it has
// been damaged, and not just cut off by a power cut.
void local_note_synced(struct local_store *local) {
    struct error ignored;
    struct pending_append pending;
    if (find_segment(local, local->last_read.part, true, &pending, &ignored) && pending.is_pinned &&
        pending.pointer == local->last_pointer && check_pointer(local, &pending, &ignored) &&
        pending.is_current) {
        uint32_t size = htole32(local->last_read.offset);
        write_all_at(local->fd, &size, sizeof size, pending.extent.offset);
    }
    range_unlock_all(local->fd);
}

// Pins the cursor's segment and moves the cursor to its end, unless another process is in the way.
static bool pin_at_end(struct local_store *local, struct journal_cursor *cursor,
                       struct pending_append *pending, struct error *error) {
    struct buffer bytes = {0};
    struct exchange exchange = {*cursor, .buffer = &bytes, .has_more = true};
    bool ok = find_segment(local, cursor->part, true, pending, error);
    while (ok && pending->is_pinned && exchange.has_more) {
        ok = read_tail(local, &pending->extent, &exchange, error);
    }
    buffer_free(&bytes);
    *cursor = exchange.cursor;
    pending->is_pinned &= ok && !exchange.is_broken;
    return ok;
}

bool local_shrink_open_segment(struct local_store *local, struct error *error) {
    struct journal_cursor end = local->last_read;
    struct pending_append pending = {0};
    bool ok = pin_at_end(local, &end, &pending, error);
    uint64_t size = room_for(2 * (uint64_t)end.offset + RESERVE_SIZE);
    if (pending.is_pinned && pending.extent.size > 2 * size) {
        ok = local_resize_segment(local, pending.pointer, end.part, size, error);
    }
    range_unlock_all(local->fd);
    return ok;
}

bool local_free_reserve(struct local_store *local, struct error *error) {
    struct journal_cursor end = local->earlier_read;
    struct pending_append pending = {0};
    bool ok = pin_at_end(local, &end, &pending, error);
    uint64_t size = end.offset + RESERVE_SIZE / 4;
    if (pending.is_pinned && pending.extent.size > size) {
        local->reserve_end = extent_end(&pending.extent);
        ok = local_resize_segment(local, pending.pointer, end.part, size, error);
    }
    range_unlock_all(local->fd);
    return ok;
}
