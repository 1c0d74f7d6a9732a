// The writes that need no stamp: appending to the journal, and setting simplehash bits.
#include "store/redis/parts.h"

#include "bloom/simplehash.h"

#include <sys/param.h>

#define MARK_SIZE sizeof(uint64_t)

// Keeps a script well under 50 ms.
#define MOST_BITS_PER_SCRIPT 28672

// KEYS: the segment, the journal's head, and for a seal the next segment. ARGV: the first and last
// offset of the mark, the mark, 1 if it is essential, the record. Returns 0 if it did not append.
static const struct script append_script = {
    "if redis.pcall('GETRANGE', KEYS[1], ARGV[1], ARGV[2]) ~= ARGV[3] or\n"
    "   KEYS[3] and redis.call('EXISTS', KEYS[3]) == 0 then return 0 end\n"
    "if ARGV[4] == '1' then\n" LUA_PASS_FULL_MEMORY(
        "KEYS[2]") "end\n"
                   "return redis.pcall('APPEND', KEYS[1], ARGV[5])\n"};

// A plain APPEND makes a segment that is gone anew, without its header.
static const struct script sweep_script = {
    "if redis.call('GETRANGE', KEYS[1], 8, 15) ~= ARGV[1] then redis.call('DEL', KEYS[1]) end\n"};

// KEYS: the bitmap, a head. ARGV: the bitmap's size, offsets as text. Returns 0 for a wrong size.
static const struct script bits_script = {
    "if redis.pcall('STRLEN', KEYS[1]) ~= tonumber(ARGV[1]) then return 0 end\n" //
    LUA_PASS_FULL_MEMORY("KEYS[2]")                                              //
    "local words, n = {}, 0\n"
    "for offset in string.gmatch(ARGV[2], '%d+') do\n"
    "  words[n + 1], words[n + 2], words[n + 3], words[n + 4] = 'SET', 'u1', offset, '1'\n"
    "  n = n + 4\n"
    "  if n == 1000 then redis.call('BITFIELD', KEYS[1], unpack(words)) n = 0 end\n"
    "end\n"
    "if n > 0 then redis.call('BITFIELD', KEYS[1], unpack(words, 1, n)) end\n"
    "return 1\n"};

static struct redis_key journal_key(struct redis_store *redis, uint32_t part) {
    return key_of_part(&redis->keys, &redis->settings, journal_shard(&redis->settings), part);
}

static void queue_scripted_append(struct redis_store *redis, const struct exchange *exchange) {
    struct pipeline *pipeline = &redis->pipeline;
    const struct journal_cursor *cursor = &exchange->cursor;
    struct redis_key key = journal_key(redis, cursor->part);
    pipeline_eval(pipeline, &append_script, key.slot, 2 + exchange->seals, 5);
    pipeline_bytes(pipeline, key.text);
    pipeline_bytes(
        pipeline,
        key_of_head(&redis->keys, &redis->settings, journal_shard(&redis->settings)).text);
    if (exchange->seals) {
        pipeline_bytes(pipeline, journal_key(redis, cursor->part + 2).text);
    }
    char mark[MARK_SIZE];
    store_u64(mark, cursor->mark);
    pipeline_number(pipeline, cursor->offset - MARK_SIZE);
    pipeline_number(pipeline, cursor->offset - 1);
    pipeline_bytes(pipeline, (struct span){mark, sizeof mark});
    pipeline_number(pipeline, exchange->is_essential);
    pipeline_payload(pipeline, buffer_span(exchange->record));
}

static bool sweep(struct redis_store *redis, uint32_t part, struct error *error) {
    struct redis_key key = journal_key(redis, part);
    pipeline_clear(&redis->pipeline);
    pipeline_eval(&redis->pipeline, &sweep_script, key.slot, 1, 1);
    pipeline_bytes(&redis->pipeline, key.text);
    pipeline_text(&redis->pipeline, SEGMENT_MAGIC);
    return redis_run(redis->client, &redis->pipeline, error);
}

// Takes the whole records from the bytes that were read at the cursor.
static bool take_tail(struct redis_store *redis, struct exchange *exchange, struct span bytes,
                      struct error *error) {
    struct span rest = bytes;
    while (record_size(rest) <= rest.size &&
           record_is_intact((struct span){rest.data, record_size(rest)})) {
        rest = span_after(rest, record_size(rest));
    }
    exchange->tail = (struct span){bytes.data, bytes.size - rest.size};
    exchange->cursor.offset += (uint32_t)exchange->tail.size;
    exchange->cursor.mark = load_u64(rest.data - MARK_SIZE);
    exchange->has_more = bytes.size == MAX_TAIL_SIZE;
    return (exchange->has_more ? exchange->tail.size > 0 : rest.size == 0) ||
           fail_part_damaged(error, &redis->settings, journal_shard(&redis->settings), 0);
}

// A large record is not read back if nothing has come between the cursor and it.
static bool take_own_record(struct exchange *exchange, long long end) {
    struct span record = buffer_span(exchange->record);
    exchange->has_more = (size_t)end != exchange->cursor.offset + record.size;
    if (!exchange->has_more) {
        exchange->tail = record;
        exchange->cursor.offset = (uint32_t)end;
        exchange->cursor.mark = load_u64(record.data + record.size - MARK_SIZE);
    }
    return true;
}

bool redis_exchange(struct store *store, struct exchange *exchange, struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct pipeline *pipeline = &redis->pipeline;
    const struct buffer *record = exchange->record;
    bool is_plain = record && record->size >= MIN_UNSCRIPTED_SIZE && !exchange->is_essential;
    pipeline_clear(pipeline);
    pipeline->needs_replicas = record != NULL;
    if (is_plain) {
        pipeline_key(pipeline, "APPEND", journal_key(redis, exchange->cursor.part), 1);
        pipeline_payload(pipeline, buffer_span(record));
    } else if (record) {
        queue_scripted_append(redis, exchange);
    }
    char *bytes = buffer_reserve(exchange->buffer, MARK_SIZE + MAX_TAIL_SIZE);
    redis_queue_range(pipeline, journal_key(redis, exchange->cursor.part),
                      exchange->cursor.offset - MARK_SIZE,
                      MARK_SIZE + (is_plain ? 0 : MAX_TAIL_SIZE), bytes);
    const struct command *append = pipeline_at(pipeline, 0);
    const struct command *read = pipeline_at(pipeline, record != NULL);
    if (!redis_run(redis->client, pipeline, error) || !redis_check_range(redis, read, error)) {
        return false;
    }
    exchange->is_broken = read->sunk_size < MARK_SIZE || load_u64(bytes) != exchange->cursor.mark;
    if (exchange->is_broken) {
        return !is_plain || sweep(redis, exchange->cursor.part, error);
    }
    if (record && !reply_is(append->reply, REDIS_REPLY_INTEGER)) {
        return redis_unexpected(redis->client, append, error);
    }
    exchange->is_appended = record && append->reply->integer > 0;
    exchange->is_broken = record && !exchange->is_appended;
    if (is_plain) {
        redis_pace(redis, record->size);
        return take_own_record(exchange, append->reply->integer);
    }
    return exchange->is_broken ||
           take_tail(redis, exchange, (struct span){bytes + MARK_SIZE, read->sunk_size - MARK_SIZE},
                     error);
}

bool redis_set_bits(struct store *store, const uint32_t *offsets, size_t count,
                    struct error *error) {
    struct redis_store *redis = as_redis(store);
    struct pipeline *pipeline = &redis->pipeline;
    struct buffer text = {0};
    bool ok = true;
    for (size_t first = 0; ok && first < count; first += MOST_BITS_PER_SCRIPT) {
        text.size = 0;
        for (size_t i = first; i < MIN(count, first + MOST_BITS_PER_SCRIPT); i++) {
            buffer_printf(&text, "%u ", offsets[i]);
        }
        pipeline_clear(pipeline);
        pipeline->needs_replicas = true;
        pipeline_eval(pipeline, &bits_script, key_of_name(&redis->keys).slot, 2, 2);
        pipeline_bytes(pipeline, key_of_name(&redis->keys).text);
        pipeline_bytes(pipeline, key_of_head(&redis->keys, &redis->settings, 0).text);
        pipeline_number(pipeline, simplehash_size(&redis->settings));
        pipeline_payload(pipeline, buffer_span(&text));
        const struct command *command = pipeline_at(pipeline, 0);
        ok = redis_run(redis->client, pipeline, error) &&
             (reply_is(command->reply, REDIS_REPLY_INTEGER) ||
              redis_unexpected(redis->client, command, error)) &&
             (command->reply->integer == 1 ||
              fail_part_damaged(error, &redis->settings, 0, PART_BITMAP));
    }
    buffer_free(&text);
    return ok;
}
