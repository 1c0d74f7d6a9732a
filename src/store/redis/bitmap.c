// Sets bits in the simplehash bitmap in Redis.
#include "store/redis/parts.h"

#include "bloom/simplehash.h"

#include <sys/param.h>

// Keeps a script well under 50 ms.
#define MOST_BITS_PER_SCRIPT 28672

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
