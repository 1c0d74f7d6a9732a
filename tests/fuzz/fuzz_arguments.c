// Any command line, with each word also tried as a Redis address, a filter's name and a message.
#include "base/memory.h"
#include "cli/options.h"
#include "cli/report.h"
#include "redis/parts.h"
#include "store/redis/parts.h"

#include <assert.h>
#include <stdlib.h>

#define MAX_WORDS 16

static void try_word(const char *word) {
    struct redis_address address;
    if (redis_address_parse(&(struct redis_options){word}, &address, &(struct error){0})) {
        assert(address.endpoint_count > 0 && address.endpoints[0].host[0]);
    }
    free(address.text);

    struct buffer text = {0};
    key_owner(span_of(word), &text);
    struct redis_keys keys;
    keys_init(&keys, word);
    struct settings settings = {.scheme = SCHEME_BLOCKED, .shard_count = 64};
    bool has_owner = key_owner(span_of(key_of_head(&keys, &settings, 1)), &text);
    assert(!*word || (has_owner && strcmp(text.data, word) == 0));
    buffer_free(&keys.text);

    text.size = 0;
    quote_for_terminal(&text, word);
    quote_for_json(&text, word);
    assert(!strpbrk(text.data, "\n\r\033\177"));
    buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *line = copy_text((const char *)data, size);
    char *words[MAX_WORDS + 1] = {(char *)"bfdedup"};
    int count = 1;
    for (size_t at = 0; at < size && count < MAX_WORDS; at += strlen(line + at) + 1) {
        words[count++] = line + at;
        try_word(line + at);
    }
    struct options options;
    struct error error = {0};
    bool ok = options_parse(count, words, &options, &error);
    assert(ok || error.message[0]);
    assert(!ok || (options.requested.settings.capacity <= MAX_CAPACITY && options.timeout >= 0));
    if (ok && !options.wants_help && !options.wants_version) {
        assert(!!options.redis + !!options.local + options.run.is_temporary == 1);
        bool runs = options.run.destination == TO_EXEC || options.run.destination == TO_PIPE;
        assert(runs ? options.run.command[0][0] : !options.run.command);
        assert(options.run.job_count >= 1 && options.run.job_count <= MAX_JOBS);
    }
    options_free(&options);
    free(line);
    return 0;
}
