// Appends to the journal, and reads it on.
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

// KEYS: the segment, the journal's head, and for a seal the next segment, or for a pointer the
// hash. ARGV: the first and last offset of the mark, the mark, 1 if it is essential, a pointer's
// field or '', the bytes. Returns 0 if it did not append.
static const struct script append_script = {
    "local is_pointer = ARGV[5] ~= ''\n"
    "if redis.pcall('GETRANGE', KEYS[1], ARGV[1], ARGV[2]) ~= ARGV[3] then\n"
    "  if is_pointer then redis.call('HDEL', KEYS[3], ARGV[5]) end\n"
    "  return 0\n"
    "end\n"
    "if is_pointer and redis.pcall('HEXISTS', KEYS[3], ARGV[5]) ~= 1 or\n"
    "   KEYS[3] and redis.call('EXISTS', KEYS[3]) == 0 then return 0 end\n"
    "if ARGV[4] == '1' then\n"      //
    LUA_PASS_FULL_MEMORY("KEYS[2]") //
    "end\n"
    "return redis.pcall('APPEND', KEYS[1], ARGV[6])\n"};

static struct redis_key journal_key(struct redis_store *redis, uint32_t part) {
    return key_of_part(&redis->keys, &redis->settings, journal_shard(&redis->settings), part);
}

static struct span last_bytes(struct span bytes) {
    return span_after(bytes, bytes.size - MARK_SIZE);
}

static void queue_append(struct redis_store *redis, const struct exchange *exchange) {
    struct pipeline *pipeline = &redis->pipeline;
    const struct journal_cursor *cursor = &exchange->cursor;
    struct span bytes = buffer_span(exchange->record);
    bool is_large = bytes.size >= MIN_UNSCRIPTED_SIZE && !exchange->is_essential;
    char pointer[POINTER_SIZE];
    if (is_large) {
        pipeline_key(pipeline, "HSET", journal_key(redis, cursor->part | LARGE_RECORDS_FLAG), 2);
        pipeline_bytes(pipeline, last_bytes(bytes));
        pipeline_payload(pipeline, bytes);
        store_u32(pointer, POINTER_TAG);
        store_u32(pointer + 4, (uint32_t)bytes.size);
        memcpy(pointer + 8, last_bytes(bytes).data, MARK_SIZE);
        bytes = (struct span){pointer, sizeof pointer};
    }
    struct redis_key key = journal_key(redis, cursor->part);
    pipeline_eval(pipeline, &append_script, key.slot, exchange->seals || is_large ? 3 : 2, 6);
    pipeline_bytes(pipeline, key.text);
    pipeline_bytes(
        pipeline,
        key_of_head(&redis->keys, &redis->settings, journal_shard(&redis->settings)).text);
    if (exchange->seals || is_large) {
        pipeline_bytes(pipeline, journal_key(redis, is_large ? cursor->part | LARGE_RECORDS_FLAG
                                                             : cursor->part + 2)
                                     .text);
    }
    char mark[MARK_SIZE];
    store_u64(mark, cursor->mark);
    pipeline_number(pipeline, cursor->offset - MARK_SIZE);
    pipeline_number(pipeline, cursor->offset - 1);
    pipeline_bytes(pipeline, (struct span){mark, sizeof mark});
    pipeline_number(pipeline, exchange->is_essential || is_large);
    pipeline_bytes(pipeline, is_large ? last_bytes(bytes) : span_of(""));
    pipeline_bytes(pipeline, bytes);
}

// Our own record need not be read back.
static void queue_large_record(struct redis_store *redis, const struct exchange *exchange,
                               struct span pointer, char *into) {
    size_t size = load_u32(pointer.data + 4);
    const struct buffer *own = exchange->record;
    if (own && own->size == size && span_equal(last_bytes(pointer), last_bytes(buffer_span(own)))) {
        memcpy(into, own->data, size);
        return;
    }
    pipeline_key(&redis->pipeline, "HGET",
                 journal_key(redis, exchange->cursor.part | LARGE_RECORDS_FLAG), 1);
    pipeline_bytes(&redis->pipeline, last_bytes(pointer));
    pipeline_sink(&redis->pipeline, into, size);
}

// Lays out the tail, with room for the large records, and returns the stored bytes that are left.
static struct span queue_tail(struct redis_store *redis, struct exchange *exchange,
                              struct span stored) {
    struct buffer *tail = exchange->buffer;
    tail->size = 0;
    buffer_reserve(tail, MAX_TAIL_SIZE);
    pipeline_clear(&redis->pipeline);
    while (stored.size >= POINTER_SIZE && !exchange->has_more) {
        bool is_pointer = record_size(stored) == POINTER_TAG;
        size_t size = is_pointer ? load_u32(stored.data + 4) : record_size(stored);
        struct span taken = {stored.data, is_pointer ? POINTER_SIZE : size};
        if (size < JOURNAL_HEADER_SIZE || size > MAX_APPENDED_SIZE || taken.size > stored.size) {
            break;
        }
        if (!(exchange->has_more = tail->size + size > MAX_TAIL_SIZE)) {
            if (is_pointer) {
                queue_large_record(redis, exchange, taken, buffer_extend(tail, size));
            } else {
                buffer_append(tail, taken.data, size);
            }
            stored = span_after(stored, taken.size);
        }
    }
    return stored;
}

// A large record that is missing has gone with its segment, or else shows as damage in the end.
static bool take_tail(struct redis_store *redis, struct exchange *exchange, struct span stored,
                      struct error *error) {
    struct span rest = queue_tail(redis, exchange, stored);
    struct pipeline *pipeline = &redis->pipeline;
    if (pipeline_count(pipeline) > 0 && !redis_run(redis->client, pipeline, error)) {
        return false;
    }
    for (size_t i = 0; i < pipeline_count(pipeline); i++) {
        if (!redis_check_range(redis, pipeline_at(pipeline, i), error)) {
            return false;
        }
        exchange->is_broken |=
            pipeline_at(pipeline, i)->sunk_size != pipeline_at(pipeline, i)->sink_size;
    }
    exchange->has_more |= stored.size == MAX_APPENDED_SIZE && rest.size < stored.size;
    exchange->tail = buffer_span(exchange->buffer);
    exchange->cursor.offset += (uint32_t)(stored.size - rest.size);
    exchange->cursor.mark = load_u64(rest.data - MARK_SIZE);
    return exchange->is_broken ||
           ((exchange->has_more || rest.size == 0) && records_are_intact(exchange->tail)) ||
           fail_part_damaged(error, &redis->settings, journal_shard(&redis->settings), 0);
}

bool redis_exchange(struct store *store, struct exchange *exchange, struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct pipeline *pipeline = &redis->pipeline;
    pipeline_clear(pipeline);
    if ((pipeline->needs_replicas = exchange->record != NULL)) {
        queue_append(redis, exchange);
    }
    size_t write_count = pipeline_count(pipeline);
    char *stored = buffer_reserve(&redis->stored_tail, MARK_SIZE + MAX_APPENDED_SIZE);
    redis_queue_range(pipeline, journal_key(redis, exchange->cursor.part),
                      exchange->cursor.offset - MARK_SIZE, MARK_SIZE + MAX_APPENDED_SIZE, stored);
    const struct command *read = pipeline_at(pipeline, write_count);
    if (!redis_run(redis->client, pipeline, error) || !redis_check_range(redis, read, error)) {
        return false;
    }
    exchange->is_broken = read->sunk_size < MARK_SIZE || load_u64(stored) != exchange->cursor.mark;
    for (size_t i = 0; i < write_count && !exchange->is_broken; i++) {
        if (!reply_is(pipeline_at(pipeline, i)->reply, REDIS_REPLY_INTEGER)) {
            return redis_unexpected(redis->client, pipeline_at(pipeline, i), error);
        }
    }
    exchange->is_broken = exchange->is_broken || (write_count > 0 && read[-1].reply->integer == 0);
    if (exchange->is_broken) {
        return true;
    }
    exchange->is_appended = write_count > 0;
    if (exchange->record) {
        redis_pace(redis, exchange->record->size);
    }
    // The cursor moves only if all goes well, since a failure is followed by another try.
    struct exchange result = *exchange;
    bool ok = take_tail(redis, &result,
                        (struct span){stored + MARK_SIZE, read->sunk_size - MARK_SIZE}, error);
    *exchange = ok ? result : *exchange;
    return ok;
}
