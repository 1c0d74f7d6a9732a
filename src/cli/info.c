#include "cli/commands.h"

#include "base/clock.h"
#include "base/units.h"
#include "cli/quote.h"
#include "filter/census.h"
#include "key/normal_rules.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

static const char simplehash_warning[] =
    "simplehash loses URLs: with the script's seeds only the last 25 characters count, so URLs "
    "that end alike are taken for one and dropped. It never grows, and its real error rate is far "
    "above the one shown.";

// The values that both forms show as text.
struct texts {
    const char *name;
    struct buffer rules;
    struct buffer seeds;
    char created[32];
};

static uint64_t lifetime_read(const struct totals *totals) {
    return totals->new_count + totals->duplicate_count + totals->error_count;
}

static void print_text(const struct settings *settings, const struct census *census,
                       const struct texts *texts) {
    bool is_blocked = settings->scheme == SCHEME_BLOCKED;
    struct buffer name = {0};
    quote_for_terminal(&name, texts->name);
    printf("name:               %s\n", name.data);
    buffer_free(&name);
    printf("scheme:             %s\n", scheme_name(settings->scheme));
    printf("format:             %d\n", FORMAT_VERSION);
    if (texts->created[0]) {
        printf("created:            %s\n", texts->created);
    }
    if (is_blocked) {
        printf("capacity:           %" PRIu64 "\n", settings->capacity);
        printf("error rate:         %g\n", settings->error_rate);
        printf("window:             %s\n",
               settings->window ? duration_text(settings->window).text : "forever");
    } else {
        printf("bits:               %u\n", settings->bits);
        printf("seeds:              %s\n", texts->seeds.data);
    }
    printf("normalize:          %s\n", texts->rules.data);
    printf("items:              %" PRIu64 "%s\n", census->item_count,
           is_blocked ? "" : " (estimated)");
    if (is_blocked) {
        printf("grows at:           %" PRIu64 "\n", census->room);
        printf("shards:             %u\n", settings->shard_count);
        printf("layers:             %u\n", census->most_layers);
        printf("forgotten:          %" PRIu64 "\n", census->forgotten_count);
    }
    printf("in flight:          %" PRIu64 "\n", census->claimed_count);
    printf("fill:               %.2f%%\n", 100 * census->fill);
    printf("present error rate: %.2g\n", census->error_rate);
    printf("memory:             %s\n", size_text(census->size).text);
    const struct totals *totals = &census->totals;
    printf("lifetime:           %" PRIu64 " read, %" PRIu64 " new, %" PRIu64 " duplicate, %" PRIu64
           " errors, %" PRIu64 " forgotten\n",
           lifetime_read(totals), totals->new_count, totals->duplicate_count, totals->error_count,
           totals->forget_count);
    if (!is_blocked) {
        printf("warning:            %s\n", simplehash_warning);
    }
}

static void print_json(const struct settings *settings, const struct census *census,
                       const struct texts *texts) {
    struct buffer name = {0};
    quote_for_json(&name, texts->name);
    printf("{\"name\":%s,\"scheme\":\"%s\",\"format\":%d", name.data, scheme_name(settings->scheme),
           FORMAT_VERSION);
    buffer_free(&name);
    if (texts->created[0]) {
        printf(",\"created\":\"%s\"", texts->created);
    }
    if (settings->scheme == SCHEME_BLOCKED) {
        printf(",\"capacity\":%" PRIu64 ",\"error_rate\":%.12g,\"window_seconds\":%.12g"
               ",\"grows_at\":%" PRIu64 ",\"shards\":%u,\"layers\":%u,\"forgotten\":%" PRIu64,
               settings->capacity, settings->error_rate, (double)settings->window / SECOND,
               census->room, settings->shard_count, census->most_layers, census->forgotten_count);
    } else {
        printf(",\"bits\":%u,\"seeds\":[%s],\"warning\":\"%s\"", settings->bits, texts->seeds.data,
               simplehash_warning);
    }
    printf(",\"normalize\":\"%s\",\"items\":%" PRIu64 ",\"in_flight\":%" PRIu64
           ",\"fill\":%.4g,\"present_error_rate\":%.3g,\"memory_bytes\":%" PRIu64,
           texts->rules.data, census->item_count, census->claimed_count, census->fill,
           census->error_rate, census->size);
    const struct totals *totals = &census->totals;
    printf(",\"lifetime\":{\"read\":%" PRIu64 ",\"new\":%" PRIu64 ",\"duplicate\":%" PRIu64
           ",\"error\":%" PRIu64 ",\"forgotten\":%" PRIu64 "}}\n",
           lifetime_read(totals), totals->new_count, totals->duplicate_count, totals->error_count,
           totals->forget_count);
}

bool command_info(struct session *session, struct error *error) {
    const struct options *options = &session->options;
    struct census census;
    if (!session_open_existing(session, ACCESS_READ, error) ||
        !census_take(&session->filter, &census, error)) {
        return false;
    }
    const struct settings *settings = &session->filter.store->settings;
    struct texts texts = {.name = options->local ? options->local : options->key};
    normal_rules_format(settings->normal_form, &texts.rules);
    seeds_format(&settings->seeds, &texts.seeds);
    struct tm created;
    if (!session->filter.is_bare && gmtime_r(&(time_t){settings->created / SECOND}, &created)) {
        strftime(texts.created, sizeof texts.created, "%Y-%m-%dT%H:%M:%SZ", &created);
    }
    (options->stats == STATS_JSON ? print_json : print_text)(settings, &census, &texts);
    buffer_free(&texts.rules);
    buffer_free(&texts.seeds);
    fflush(stdout);
    return warn_of_settings(session, error);
}
