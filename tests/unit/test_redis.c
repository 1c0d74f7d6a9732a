// What the Redis layers work out without a server: addresses, slots, key names and replies.
#include "base/memory.h"
#include "redis/parts.h"
#include "store/redis/parts.h"
#include "unit/testing.h"

#include <stdlib.h>

static const char *shown(const char *text) {
    return text ? text : "-";
}

static bool parse(const char *url, const char *password, struct redis_address *address,
                  struct error *error) {
    return redis_address_parse(&(struct redis_options){.url = url, .password = password}, address,
                               error);
}

TEST(addresses_are_read_as_redis_py_reads_them) {
    static const char *const cases[][3] = {
        {"host", NULL, "host:6379 0 - - -"},
        {":7000", NULL, "127.0.0.1:7000 0 - - -"},
        {"redis://:pw@host:1/2", NULL, "host:1 2 - pw -"},
        {"valkey://me:p@s/s?w@host/", NULL, "host:6379 0 me p@s/s?w -"},
        {"redis://me:a%40b+c@[::1]:5?db=3", NULL, "[::1]:5 3 me a@b+c -"},
        {"redis://x@host", NULL, "host:6379 0 - x -"},
        {"redis://x@host", "env", "host:6379 0 x env -"},
        {"redis://:url@host", "env", "host:6379 0 - url -"},
        {"unix:///run/a@b.sock?db=2&password=p@w", NULL, "/run/a@b.sock 2 - p@w -"},
        {"unix://:pw@/run/r.sock", NULL, "/run/r.sock 0 - pw -"},
        {"redis://host/2/", NULL, "host:6379 2 - - -"},
        {"redis://host//2?", NULL, "host:6379 2 - - -"},
        {"redis://host/2?db=&", NULL, "host:6379 2 - - -"},
        {"redis://host/2?db=5&socket_timeout=0.5&protocol=3", NULL, "host:6379 5 - - -"},
        {"redis://:pw@host?client_name=a@b&decode_responses=True", NULL, "host:6379 0 - pw -"},
        {"unix:///r.sock?health_check_interval=30", NULL, "/r.sock 0 - - -"},
        {"redis+sentinel://a/main/4/", NULL, "a:26379 4 - - main"},
        {"redis+sentinel://:pw@a,b:2/main/4", NULL, "a:26379 4 - pw main"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct redis_address address;
        struct buffer text = {0};
        assert_true(parse(cases[i][0], cases[i][1], &address, &(struct error){0}));
        buffer_printf(&text, "%s %u %s %s %s", address.endpoints[0].name, address.database,
                      shown(address.server.user), shown(address.server.password),
                      shown(address.master_name));
        assert_string_equal(text.data, cases[i][2]);
        buffer_free(&text);
        free(address.text);
    }
}

TEST(a_bad_address_is_refused_without_being_quoted) {
    static const char *const urls[] = {
        "http://:secret@host",
        "redis://:secret@host/x",
        "redis://host:secret",
        "redis://host?secret=1",
        "redis://:secret@host:0",
        "redis://:secret@[::1",
        "redis://:secret@a,b",
        "unix://:secret@",
        "redis+sentinel://:secret@host",
        "redis://host?db=secret",
        "redis://:secret@host/1/2",
        "rediss://host?ssl_cert_reqs=secret",
        "rediss://host?ssl_password=secret",
    };
    for (size_t i = 0; i < COUNT_OF(urls); i++) {
        struct redis_address address;
        struct error error;
        assert_false(parse(urls[i], NULL, &address, &error));
        assert_null(strstr(error.message, "secret"));
        free(address.text);
    }
}

TEST(only_a_plain_no_turns_a_tls_check_off) {
    static const struct {
        const char *url;
        bool is_insecure;
        bool accepts_any_name;
    } cases[] = {
        {"rediss://host?ssl_cert_reqs=none", true, false},
        {"rediss://host?ssl_cert_reqs=CERT_NONE", true, false},
        {"rediss://host?ssl_cert_reqs=optional", false, false},
        {"rediss://host?ssl_cert_reqs=&ssl_check_hostname=", false, false},
        {"rediss://host?ssl_check_hostname=False", false, true},
        {"rediss://host?ssl_check_hostname=true", false, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct redis_address address;
        assert_true(parse(cases[i].url, NULL, &address, &(struct error){0}));
        assert_int_equal(address.tls.is_insecure, cases[i].is_insecure);
        assert_int_equal(address.accepts_any_name, cases[i].accepts_any_name);
        free(address.text);
    }
}

TEST(slots_are_those_of_redis) {
    assert_int_equal(key_slot("123456789"), 12739);
    assert_int_equal(key_slot("x{b}{c}"), 3300);
    assert_int_equal(key_slot("{}b"), 6680);
}

TEST(any_name_keeps_a_shard_in_one_slot_and_can_be_read_back) {
    static const char *const names[] = {"plain", "a{b}", "a{", "{}", "%7B", "a:{1}:head", "* \n"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct settings blocked = {.id = i + 1, .shard_count = 64};
        const struct settings simplehash = {.scheme = SCHEME_SIMPLEHASH, .shard_count = 1};
        struct redis_keys keys;
        struct buffer owner = {0};
        keys_init(&keys, names[i]);
        uint16_t slot = key_slot(key_of_head(&keys, &blocked, 5));
        assert_int_not_equal(key_slot(key_of_head(&keys, &blocked, 6)), slot);
        assert_int_equal(key_slot(key_of_head(&keys, &simplehash, 0)), key_slot(names[i]));
        assert_int_equal(key_slot(key_of_head(&keys, &simplehash, 1)), key_slot(names[i]));
        uint16_t journal = key_slot(key_of_head(&keys, &blocked, 64));
        assert_int_equal(key_slot(key_of_part(&keys, &blocked, 64, segment_part(9))), journal);
        assert_int_equal(key_slot(key_of_part(&keys, &blocked, 64, checkpoint_part(9))), journal);
        const char *layer = key_of_part(&keys, &blocked, 5, PART_FIRST_NUMBERED);
        assert_int_equal(key_slot(layer), slot);
        assert_true(key_owner(span_of(layer), &owner));
        assert_string_equal(owner.data, names[i]);
        assert_false(key_owner(span_of("plain:{1}:queue"), &owner));
        assert_false(key_owner(span_of("50%:{1}:head"), &owner));
        assert_false(key_owner((struct span){"plain:{1}:head\0er", 17}, &owner));
        buffer_free(&owner);
        buffer_free(&keys.text);
    }
}

TEST(every_slot_has_a_side_tag) {
    bool *is_hit = allocate(SLOT_COUNT, sizeof *is_hit);
    size_t hit_count = 0;
    struct buffer tag = {0};
    for (unsigned number = 0; number < 110000; number++, tag.size = 0) {
        buffer_printf(&tag, "%u", number);
        uint16_t slot = key_slot(tag.data);
        hit_count += !is_hit[slot];
        is_hit[slot] = true;
    }
    assert_int_equal(hit_count, SLOT_COUNT);
    buffer_free(&tag);
    free(is_hit);
}

// Feeds the bytes one at a time, as a slow network might.
static enum decoding decode(const char *bytes, struct command *command) {
    struct decoder decoder = {0};
    struct span input = {bytes, 0};
    enum decoding status = DECODING_NEEDS_MORE;
    while (status == DECODING_NEEDS_MORE && input.data[input.size]) {
        input.size++;
        status = decoder_take(&decoder, &input, command);
    }
    decoder_free(&decoder);
    return status;
}

TEST(replies_are_decoded_from_any_pieces) {
    char sink[8] = {0};
    struct command command = {.sink = sink, .sink_size = 7};
    assert_int_equal(decode("$5\r\na\r\nbc\r\n", &command), DECODING_DONE);
    assert_string_equal(sink, "a\r\nbc");
    assert_int_equal(decode("*3\r\n:7\r\n*1\r\n$2\r\nhi\r\n$-1\r\n", &command), DECODING_DONE);
    assert_string_equal(command.reply->element[1]->element[0]->str, "hi");
    command_reset(&command);
}

TEST(sizes_in_replies_are_not_believed) {
    static const char *const replies[] = {
        "*2000000000\r\n", "$8\r\n12345678\r\n",    "$-2\r\n",
        "$2\r\n1234\r\n",  "*1\r\n*2000000000\r\n", "$\r\n",
        "*-5\r\n",         "HTTP/1.1 400",
    };
    for (size_t i = 0; i < COUNT_OF(replies); i++) {
        char sink[7];
        struct command command = {.sink = sink, .sink_size = sizeof sink};
        assert_int_equal(decode(replies[i], &command), DECODING_MALFORMED);
    }
}

TEST(an_endless_reply_is_refused) {
    static const char zeros[MIB];
    struct decoder decoder = {0};
    struct command command = {0};
    struct span input = span_of("*1\r\n$999999999\r\n");
    size_t piece_count = 0;
    for (; decoder_take(&decoder, &input, &command) == DECODING_NEEDS_MORE; piece_count++) {
        assert_in_range(piece_count, 0, 16);
        input = (struct span){zeros, sizeof zeros};
    }
    assert_in_range(piece_count, 8, 16);
    assert_false(command.is_answered);
    decoder_free(&decoder);
}

TEST(an_error_is_known_by_its_first_word_also_from_a_script) {
    static const struct {
        const char *reply;
        bool is_oom;
    } cases[] = {
        {"-OOM\r\n", true},
        {"-OOM command not allowed\r\n", true},
        {"-@user_script: 11: -OOM command not allowed\r\n", true},
        {"-@user_script: 11: -\r\n", false},
        {"-@user_script: 11: no dash\r\n", false},
        {"-OOMPH\r\n", false},
        {"-ERR no key -OOM here\r\n", false},
        {"+OOM\r\n", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct command command = {0};
        assert_int_equal(decode(cases[i].reply, &command), DECODING_DONE);
        assert_int_equal(reply_is_error(command.reply, "OOM"), cases[i].is_oom);
        command_reset(&command);
    }
}

TEST(redirects_name_their_node_in_several_ways) {
    static const char *const cases[][2] = {
        {"-MOVED 3300 other:7430\r\n", "other:7430"}, {"-MOVED 3300 :7430\r\n", "seed:7430"},
        {"-ASK 1 ::1:7 and more\r\n", "[::1]:7"},     {"-MOVED 3300 ?:7430\r\n", NULL},
        {"-MOVED 16384 other:7430\r\n", NULL},        {"-MOVED\r\n", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct cluster cluster = {0};
        struct command command = {0};
        command.node = cluster_node(&cluster, &(struct endpoint){"seed", 1, "seed:1"});
        assert_int_equal(decode(cases[i][0], &command), DECODING_DONE);
        bool is_known = cluster_redirect(&cluster, &command);
        assert_string_equal(is_known ? cluster.nodes[command.node].endpoint.name : "-",
                            shown(cases[i][1]));
        command_reset(&command);
        cluster_free(&cluster);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_read_as_redis_py_reads_them),
        cmocka_unit_test(a_bad_address_is_refused_without_being_quoted),
        cmocka_unit_test(only_a_plain_no_turns_a_tls_check_off),
        cmocka_unit_test(slots_are_those_of_redis),
        cmocka_unit_test(any_name_keeps_a_shard_in_one_slot_and_can_be_read_back),
        cmocka_unit_test(every_slot_has_a_side_tag),
        cmocka_unit_test(replies_are_decoded_from_any_pieces),
        cmocka_unit_test(sizes_in_replies_are_not_believed),
        cmocka_unit_test(an_endless_reply_is_refused),
        cmocka_unit_test(an_error_is_known_by_its_first_word_also_from_a_script),
        cmocka_unit_test(redirects_name_their_node_in_several_ways),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
