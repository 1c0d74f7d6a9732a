#include "redis/scripts.h"

#include <sha1.h> // libmd's: the first use of OpenSSL takes milliseconds

struct entry {
    const struct script *script;
    struct buffer by_source;
    struct buffer by_hash;
};

static struct entry *find_entry(const struct script_cache *cache, const struct script *script) {
    struct entry *entries = (struct entry *)cache->entries.data;
    for (size_t i = 0; i < cache->entries.size / sizeof *entries; i++) {
        if (entries[i].script == script) {
            return &entries[i];
        }
    }
    return NULL;
}

static struct entry *add_entry(struct script_cache *cache, const struct script *script) {
    struct entry *entry = buffer_extend(&cache->entries, sizeof *entry);
    *entry = (struct entry){.script = script};
    size_t size = strlen(script->source);
    char hash[SHA1_DIGEST_STRING_LENGTH];
    SHA1Data((const uint8_t *)script->source, size, hash);
    buffer_printf(&entry->by_source, "$4\r\nEVAL\r\n$%zu\r\n%s\r\n", size, script->source);
    buffer_printf(&entry->by_hash, "$7\r\nEVALSHA\r\n$%zu\r\n%s\r\n", strlen(hash), hash);
    return entry;
}

struct span script_cache_call(struct script_cache *cache, struct command *command) {
    struct entry *entry = find_entry(cache, command->script);
    command->is_hashed = entry && !command->needs_source && !cache->is_evalsha_denied;
    entry = entry ? entry : add_entry(cache, command->script);
    return buffer_span(command->is_hashed ? &entry->by_hash : &entry->by_source);
}

// A refusal of a command inside the script names that command instead.
static bool denies_evalsha(const struct command *command) {
    const redisReply *reply = command->reply;
    return command->is_hashed &&
           (reply_is_error(reply, "NOPERM") || reply_is_error(reply, "ERR unknown command")) &&
           strcasestr(reply->str, "evalsha");
}

void script_cache_observe(struct script_cache *cache, const struct command *command) {
    cache->is_evalsha_denied |= denies_evalsha(command);
}

void script_cache_free(struct script_cache *cache) {
    struct entry *entries = (struct entry *)cache->entries.data;
    for (size_t i = 0; i < cache->entries.size / sizeof *entries; i++) {
        buffer_free(&entries[i].by_source);
        buffer_free(&entries[i].by_hash);
    }
    buffer_free(&cache->entries);
}

bool script_needs_source(const struct command *command) {
    return (command->is_hashed && reply_is_error(command->reply, "NOSCRIPT")) ||
           denies_evalsha(command);
}
