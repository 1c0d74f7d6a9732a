// Appends to the journal in Redis, and reads it on, in one round trip.
//
// A large record goes into a hash beside its segment, and only a pointer to it is appended. So it
// does not pass through Lua, and the segment stays small: Redis copies a string again and again as
// it grows.
#include "store/redis/parts.h"

#define MARK_SIZE sizeof(uint64_t)

// A pointer: this in place of a record's size, then the record's size, and its checksum, which is
// also its field in the hash.
#define POINTER_TAG 1
#define POINTER_SIZE 16

// KEYS: the segment. ARGV: the first and last offset of the mark, the mark, the bytes. Returns the
// segment's new size, or 0 if it did not append. Nearly every request sends this, so it is short.
static const char plain_script[] =
    "if redis.pcall('GETRANGE',KEYS[1],ARGV[1],ARGV[2])~=ARGV[3] then return 0 end "
    "return redis.pcall('APPEND',KEYS[1],ARGV[4])";

// The same with two more KEYS: the journal's head, and a key that must exist. Two more ARGV: 1 if
// it must get through a full memory, and a field that this key must have, or ''.
static const char careful_script[] =
    "local field = ARGV[6] ~= '' and ARGV[6]\n"
    "if redis.pcall('GETRANGE', KEYS[1], ARGV[1], ARGV[2]) ~= ARGV[3] then\n"
    "  if field then redis.call('HDEL', KEYS[3], field) end\n"
    "  return 0\n"
    "end\n"
    "if redis.call('EXISTS', KEYS[3]) == 0 then return 0 end\n"
    "if field and redis.pcall('HEXISTS', KEYS[3], field) ~= 1 then return 0 end\n"
    "if ARGV[5] == '1' then " LUA_PASS_FULL_MEMORY(
        "KEYS[2]") "end\n" //
                   "return redis.pcall('APPEND', KEYS[1], ARGV[4])\n";

static const char *journal_key(struct redis_store *redis, uint32_t part) {
    return key_of_part(&redis->keys, &redis->settings, journal_shard(&redis->settings), part);
}

static struct span checksum_bytes(struct span record) {
    return span_after(record, record.size - MARK_SIZE);
}

static void queue_append(struct redis_store *redis, const struct exchange *exchange,
                         bool is_memory_full) {
    struct pipeline *pipeline = &redis->pipeline;
    const struct journal_cursor *cursor = &exchange->cursor;
    struct span bytes = buffer_span(exchange->record);
    bool is_large = bytes.size >= MIN_UNSCRIPTED_SIZE && !exchange->is_essential;
    uint32_t needed_part = exchange->seals ? cursor->part + 2 : cursor->part; // the next segment
    char pointer[POINTER_SIZE];
    if (is_large) {
        needed_part = cursor->part | LARGE_RECORDS_FLAG;
        redis_queue(redis, WORDS("HSET", journal_key(redis, needed_part)));
        pipeline_bytes(pipeline, checksum_bytes(bytes));
        pipeline_payload(pipeline, bytes);
        store_u32(pointer, POINTER_TAG);
        store_u32(pointer + 4, (uint32_t)bytes.size);
        memcpy(pointer + 8, checksum_bytes(bytes).data, MARK_SIZE);
        bytes = (struct span){pointer, sizeof pointer};
    }
    bool is_careful = is_large || exchange->seals || is_memory_full;
    redis_queue_script(redis, is_careful ? careful_script : plain_script, is_careful ? 3 : 1,
                       journal_key(redis, cursor->part));
    if (is_careful) {
        uint32_t shard = journal_shard(&redis->settings);
        pipeline_text(pipeline, key_of_head(&redis->keys, &redis->settings, shard));
        pipeline_text(pipeline, journal_key(redis, needed_part));
    }
    char mark[MARK_SIZE];
    store_u64(mark, cursor->mark);
    pipeline_number(pipeline, cursor->offset - MARK_SIZE);
    pipeline_number(pipeline, cursor->offset - 1);
    pipeline_bytes(pipeline, (struct span){mark, sizeof mark});
    pipeline_bytes(pipeline, bytes);
    if (is_careful) {
        pipeline_number(pipeline, exchange->is_essential || is_large);
        pipeline_bytes(pipeline, is_large ? checksum_bytes(bytes) : span_of(""));
    }
}

// Leaves in `stored_tail` what the segment holds from the cursor's mark on.
static bool append_and_read(struct redis_store *redis, struct exchange *exchange,
                            bool is_memory_full, struct error *error) {
    struct pipeline *pipeline = redis_start(redis);
    if (exchange->record) {
        queue_append(redis, exchange, is_memory_full);
    }
    size_t write_count = pipeline_count(pipeline);
    size_t start = exchange->cursor.offset - MARK_SIZE;
    struct buffer *stored = &redis->stored_tail;
    stored->size = 0;
    redis_queue_range(redis, journal_key(redis, exchange->cursor.part), start,
                      MARK_SIZE + MAX_APPENDED_SIZE,
                      buffer_reserve(stored, MARK_SIZE + MAX_APPENDED_SIZE));
    if (!redis_send_reads(redis, error)) {
        return false;
    }
    stored->size = pipeline_at(pipeline, write_count)->sunk_size;
    exchange->is_broken =
        stored->size < MARK_SIZE || load_u64(stored->data) != exchange->cursor.mark;
    if (exchange->is_broken || !exchange->record) {
        return true;
    }
    for (size_t i = 0; i < write_count; i++) {
        if (!redis_expect(redis, i, REDIS_REPLY_INTEGER, error)) {
            return false;
        }
    }
    long long segment_size = redis_reply(redis, write_count - 1)->integer;
    exchange->is_appended = segment_size > 0;
    exchange->is_broken = !exchange->is_appended;
    // If only the script was redirected, the read came before it.
    exchange->has_more = start + stored->size < (size_t)segment_size;
    redis_pace(redis, exchange->record->size);
    return true;
}

// Our own record need not be read back.
static void queue_large_record(struct redis_store *redis, const struct exchange *exchange,
                               struct span checksum, char *into, size_t size) {
    const struct buffer *own = exchange->record;
    if (own && own->size == size && span_equal(checksum, checksum_bytes(buffer_span(own)))) {
        memcpy(into, own->data, size);
        return;
    }
    uint32_t part = exchange->cursor.part | LARGE_RECORDS_FLAG;
    redis_queue(redis, WORDS("HGET", journal_key(redis, part)));
    pipeline_bytes(&redis->pipeline, checksum);
    pipeline_sink(&redis->pipeline, into, size);
}

// Lays out the tail, with room for the large records, and returns the stored bytes that are left.
static struct span queue_tail(struct redis_store *redis, struct exchange *exchange,
                              struct span stored) {
    struct buffer *tail = exchange->buffer;
    tail->size = 0;
    buffer_reserve(tail, MAX_TAIL_SIZE); // so that the sinks stay where they are
    while (stored.size >= POINTER_SIZE) {
        bool is_pointer = record_size(stored) == POINTER_TAG;
        size_t size = is_pointer ? load_u32(stored.data + 4) : record_size(stored);
        struct span taken = {stored.data, is_pointer ? POINTER_SIZE : size};
        if (size < JOURNAL_HEADER_SIZE || size > MAX_APPENDED_SIZE || taken.size > stored.size) {
            break;
        }
        if (tail->size + size > MAX_TAIL_SIZE) {
            exchange->has_more = true;
            break;
        }
        if (is_pointer) {
            char *room = buffer_extend(tail, size);
            queue_large_record(redis, exchange, checksum_bytes(taken), room, size);
        } else {
            buffer_append(tail, taken.data, size);
        }
        stored = span_after(stored, taken.size);
    }
    return stored;
}

// A large record that is missing has gone with its segment, or else shows as damage in the end.
static bool take_tail(struct redis_store *redis, struct exchange *exchange, struct error *error) {
    struct pipeline *pipeline = redis_start(redis);
    struct span stored = span_after(buffer_span(&redis->stored_tail), MARK_SIZE);
    struct span rest = queue_tail(redis, exchange, stored);
    if (pipeline_count(pipeline) > 0 && !redis_send_reads(redis, error)) {
        return false;
    }
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        const struct command *read = pipeline_at(pipeline, i);
        exchange->is_broken |= read->sunk_size != read->sink_size;
    }
    exchange->has_more |= stored.size == MAX_APPENDED_SIZE;
    exchange->tail = buffer_span(exchange->buffer);
    exchange->cursor.offset += (uint32_t)(stored.size - rest.size);
    exchange->cursor.mark = load_u64(rest.data - MARK_SIZE);
    bool ends_well = rest.size == 0 || (exchange->has_more && rest.size < stored.size);
    return exchange->is_broken || (ends_well && records_are_intact(exchange->tail)) ||
           fail_part_damaged(error, &redis->settings, journal_shard(&redis->settings), 0);
}

bool redis_exchange(struct store *store, struct exchange *exchange, struct error *error) {
    struct redis_store *redis = as_redis(store);
    bool ok = append_and_read(redis, exchange, false, error);
    if (!ok && error->kind == ERROR_NO_ROOM && exchange->is_essential) {
        ok = append_and_read(redis, exchange, true, error);
    }
    return ok && (exchange->is_broken || take_tail(redis, exchange, error));
}
