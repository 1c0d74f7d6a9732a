// The Redis client against real servers, which the calling test has started.
//
//   client_checks server URL
//   client_checks cluster URL OTHER_URL    two masters, of which the first serves slot 0
#include "base/clock.h"
#include "redis/client.h"
#include "redis/topology.h"
#include "unit/testing.h"

#include <assert.h>
#include <stdio.h>

#define KEY "{06S}text" // in slot 0

struct peer {
    struct redis_address address;
    struct redis_client *client;
    struct pipeline pipeline;
};

static char **urls;
static struct peer subject;
static struct peer admin;
static struct peer other_admin;
static struct error error;

static const struct script append = {"return redis.call('APPEND', KEYS[1], ARGV[1])"};

static bool has_expired(void *context, int64_t silence) {
    (void)context;
    return silence > 60 * SECOND;
}

static void open_peer(struct peer *peer, const char *url) {
    assert_true(redis_address_parse(url, NULL, &peer->address, &error));
    struct redis_options options = {.address = &peer->address, .wait_policy = {has_expired}};
    assert_non_null(peer->client = redis_open(&options, &error));
}

static void close_peer(struct peer *peer) {
    if (peer->client) {
        redis_close(peer->client);
    }
    pipeline_free(&peer->pipeline);
    redis_address_free(&peer->address);
    *peer = (struct peer){0};
}

static const redisReply *run(struct peer *peer) {
    if (!redis_run(peer->client, &peer->pipeline, &error)) {
        fail_msg("%s", error.message);
    }
    const redisReply *reply = pipeline_at(&peer->pipeline, 0)->reply;
    assert(reply);
    if (reply_is(reply, REDIS_REPLY_ERROR)) {
        fail_msg("%s", reply->str);
    }
    return reply;
}

// Runs one command at the master of the slot. The reply lasts until the peer's next command.
#define ASK_AT(peer, slot, ...)                                                                    \
    (pipeline_clear(&(peer).pipeline), pipeline_words(&(peer).pipeline, slot, __VA_ARGS__, NULL),  \
     run(&(peer)))
#define ADMIN(...) ASK_AT(admin, SLOT_COUNT / 4, __VA_ARGS__)
#define OTHER_ADMIN(...) ASK_AT(other_admin, SLOT_COUNT / 2, __VA_ARGS__)

// Appends by script and reads back in one pipeline: each must run once, and in that order.
static void append_and_expect(const char *text, const char *expected) {
    struct pipeline *pipeline = &subject.pipeline;
    char value[16] = {0};
    pipeline_clear(pipeline);
    pipeline_eval(pipeline, &append, cluster_slot(span_of(KEY)), 1, 1);
    pipeline_text(pipeline, KEY);
    pipeline_payload(pipeline, span_of(text));
    pipeline_words(pipeline, cluster_slot(span_of(KEY)), "GETRANGE", KEY, "0", "-1", NULL);
    pipeline_sink(pipeline, value, sizeof value - 1);
    assert_int_equal(run(&subject)->integer, strlen(expected));
    assert_string_equal(value, expected);
}

static void expect_stat(const char *part) {
    const char *stats = ADMIN("INFO", "commandstats")->str;
    if (!strstr(stats, part)) {
        fail_msg("no %s in %s", part, stats);
    }
}

static int begin(void **state) {
    (void)state;
    open_peer(&subject, urls[0]);
    open_peer(&admin, urls[0]);
    if (urls[1]) {
        open_peer(&other_admin, urls[1]);
    }
    ADMIN("FLUSHALL");
    ADMIN("CONFIG", "RESETSTAT");
    ADMIN("ACL", "SETUSER", "default", "+@all");
    return 0;
}

static int end(void **state) {
    (void)state;
    close_peer(&subject);
    close_peer(&admin);
    close_peer(&other_admin);
    return 0;
}

TEST(a_script_is_sent_once_and_then_called_by_its_hash) {
    append_and_expect("a", "a");
    append_and_expect("b", "ab");
    append_and_expect("c", "abc");
    expect_stat("cmdstat_eval:calls=1,");
    expect_stat("cmdstat_evalsha:calls=2,");
    expect_stat("cmdstat_getrange:calls=3,");
}

TEST(a_lost_script_is_sent_again_and_the_read_behind_it_too) {
    append_and_expect("a", "a");
    ADMIN("SCRIPT", "FLUSH");
    append_and_expect("b", "ab");
    append_and_expect("c", "abc");
    expect_stat("cmdstat_eval:calls=2,");
}

TEST(a_write_behind_a_lost_script_is_not_repeated) {
    append_and_expect("a", "a");
    ADMIN("SCRIPT", "FLUSH");
    pipeline_clear(&subject.pipeline);
    pipeline_eval(&subject.pipeline, &append, 0, 1, 1);
    pipeline_text(&subject.pipeline, KEY);
    pipeline_text(&subject.pipeline, "b");
    pipeline_words(&subject.pipeline, 0, "APPEND", KEY, "c", NULL);
    run(&subject);
    assert_string_equal(ADMIN("GET", KEY)->str, "acb");
}

TEST(a_user_without_evalsha_tries_it_once) {
    ADMIN("ACL", "SETUSER", "default", "-evalsha");
    append_and_expect("a", "a");
    append_and_expect("b", "ab");
    append_and_expect("c", "abc");
    expect_stat("cmdstat_eval:calls=3,");
    expect_stat("cmdstat_getrange:calls=4,");
}

TEST(scripts_follow_a_slot_that_moves) {
    char from[64];
    char to[64];
    char port[8];
    snprintf(from, sizeof from, "%s", ADMIN("CLUSTER", "MYID")->str);
    snprintf(to, sizeof to, "%s", OTHER_ADMIN("CLUSTER", "MYID")->str);
    snprintf(port, sizeof port, "%u", other_admin.address.endpoints[0].port);
    append_and_expect("a", "a");

    OTHER_ADMIN("CLUSTER", "SETSLOT", "0", "IMPORTING", from);
    ADMIN("CLUSTER", "SETSLOT", "0", "MIGRATING", to);
    ADMIN("MIGRATE", "127.0.0.1", port, KEY, "0", "60000");
    append_and_expect("b", "ab");
    OTHER_ADMIN("SCRIPT", "FLUSH"); // NOSCRIPT uses ASKING up
    append_and_expect("c", "abc");

    OTHER_ADMIN("CLUSTER", "SETSLOT", "0", "NODE", to);
    ADMIN("CLUSTER", "SETSLOT", "0", "NODE", to);
    append_and_expect("d", "abcd");
}

#define CHECK(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(int argc, char **argv) {
    const struct CMUnitTest on_server[] = {
        CHECK(a_script_is_sent_once_and_then_called_by_its_hash),
        CHECK(a_lost_script_is_sent_again_and_the_read_behind_it_too),
        CHECK(a_write_behind_a_lost_script_is_not_repeated),
        CHECK(a_user_without_evalsha_tries_it_once),
    };
    const struct CMUnitTest on_cluster[] = {
        CHECK(scripts_follow_a_slot_that_moves),
    };
    urls = argv + 2;
    if (argc == 3 && strcmp(argv[1], "server") == 0) {
        return cmocka_run_group_tests(on_server, NULL, NULL);
    }
    if (argc == 4 && strcmp(argv[1], "cluster") == 0) {
        return cmocka_run_group_tests(on_cluster, NULL, NULL);
    }
    fputs("usage: client_checks server URL, or cluster URL OTHER_URL\n", stderr);
    return 2;
}
