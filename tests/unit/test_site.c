// What a site is, and which sites the lists and parts choose. Sites and their hashes are fixed for
// good: a change to one asserted here is a change of format.
#include "text_checks.h"

#include "key/site.h"
#include "key/site_choice.h"

#include <stdio.h>

TEST(a_site_is_a_host_in_one_spelling) {
    static const char *const cases[][2] = {
        {"https://a.example/x?y#z", "a.example"},
        {"HTTP://u:p@w@WWW.A.Example.:8080?x", "www.a.example"},
        {"ftp://localhost", "localhost"},
        {"http://[FE80::1]:80/", "[fe80::1]"},
        {"http://xn--bcher-kva.example/", "bücher.example"},
        {"http://BÜCHER。example/", "bücher.example"},
        {"http://b%C3%BCcher%2eexample/", "bücher.example"},
        {"http://a--b.example/", "a--b.example"},
        {"http://a.example\\b.example/", "a.example"},
        {"http://a.example/@b.example", "a.example"},
        {"http://a.example#@b.example", "a.example"},
        {"http://a.example@b.example", "b.example"},
        {" https://a.example\tTitle", "a.example"},
        {"https://a.example:443 [200]", "a.example"},
        {"//a.example/x", "a.example"},
        {"A.example:81/x?u=http://b.example", "a.example"},
        {"*.A.example", "*.a.example"},
        {"a.example", "a.example"},
        {"", ""},
        {"word", ""},
        {"End.", ""},
        {"../a.html", ""},
        {"/a.example", ""},
        {"mailto:me@a.example", ""},
        {"{\"a.b\":1}", ""},
        {"file:///a.example", ""},
        {"http://a.example\\@b.example/", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_span(site_of(span_of(cases[i][0]), &(struct site_room){0}), span_of(cases[i][1]));
    }
}

TEST(a_host_that_no_name_can_be_is_no_site) {
    for (size_t size = SITE_MAX_SIZE; size <= SITE_MAX_SIZE + 1; size++) {
        for (const char *letter = "aA"; *letter; letter++) {
            struct buffer url = {0};
            buffer_printf(&url, "http://");
            memset(buffer_extend(&url, size), *letter, size);
            assert_int_equal(site_of(buffer_span(&url), &(struct site_room){0}).size,
                             size == SITE_MAX_SIZE ? size : 0);
            buffer_free(&url);
        }
    }
}

static bool handles(const struct site_choice *choice, const char *url) {
    struct span text = span_of(url);
    bool is_handled = false;
    site_choice_decide(choice, &text, 1, &is_handled);
    return is_handled;
}

static void add(struct site_choice *choice, enum site_list list, const char *line) {
    choice->has_wanted_list |= list == SITES_WANTED;
    assert_true(site_choice_add_line(choice, list, span_of(line), &(struct error){0}));
}

TEST(the_longest_name_decides) {
    struct site_choice choice = {0};
    add(&choice, SITES_WANTED, "a.example");
    add(&choice, SITES_SKIPPED, "ads.a.example");
    add(&choice, SITES_WANTED, "good.ads.a.example");
    add(&choice, SITES_SKIPPED, "both.example");
    add(&choice, SITES_WANTED, "both.example");
    add(&choice, SITES_WANTED, "test");
    site_choice_seal(&choice);
    assert_true(handles(&choice, "http://a.example/"));
    assert_true(handles(&choice, "x.y.z.www.a.example/"));
    assert_true(handles(&choice, "http://www.good.ads.a.example/"));
    assert_true(handles(&choice, "http://any.test/"));
    assert_false(handles(&choice, "http://x.ads.a.example/"));
    assert_false(handles(&choice, "http://nota.example/"));
    assert_false(handles(&choice, "http://a.example.org/"));
    assert_false(handles(&choice, "http://example/"));
    assert_false(handles(&choice, "http://both.example/"));
    assert_false(handles(&choice, "no site"));
    site_choice_free(&choice);
}

TEST(lines_are_read_as_blocklists_have_them) {
    static const char *const lines[] = {
        "# kept.example",
        "",
        "*.a.example",
        ".B.example.  # why",
        "0.0.0.0\tc.example d.example #kept.example",
        "127.0.0.1 e.example#why",
        "127.0.0.1 local",
        "fe80::1%lo0 localhost",
        "xn--bcher-kva.example",
        "10.0.0.1",
        "[::2]",
    };
    static const char *const skipped[] = {"a.example",   "w.b.example",  "c.example",
                                          "d.example",   "e.example",    "bücher.example",
                                          "10.0.0.1:80", "http://[::2]/"};
    static const char *const kept[] = {"kept.example", "a.local", "http://localhost", "127.0.0.1",
                                       "no site"};
    struct site_choice choice = {0};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        add(&choice, SITES_SKIPPED, lines[i]);
    }
    site_choice_seal(&choice);
    for (size_t i = 0; i < COUNT_OF(skipped); i++) {
        assert_false(handles(&choice, skipped[i]));
    }
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        assert_true(handles(&choice, kept[i]));
    }
    site_choice_free(&choice);
}

TEST(what_is_no_name_is_refused) {
    static const char *const lines[] = {
        "https://a.example",
        "a.example/x",
        "a.example:80",
        "||a.example^",
        "a.example##.ad",
        "*",
        "*.",
        "a.*.example",
        "ads*.example",
        "a.example b.example",
        "1,a.example",
        "0.0.0.0 a.example/x",
        "..a.example",
        "a..example",
        "<html>",
        "a.example\u00a0",
        "\u200ba.example",
        "\u201ca.example\u201d",
        "a.example\uff0cb.example",
        "bu\u0308cher.example",
        "b\374cher.example",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct site_choice choice = {0};
        struct error error;
        assert_false(site_choice_add_line(&choice, SITES_SKIPPED, span_of(lines[i]), &error));
        assert_non_null(strstr(error.message, "is not a site's name"));
    }
}

TEST(a_large_list_has_its_names_and_no_others) {
    enum {
        COUNT = 30000
    };
    static char texts[COUNT][24];
    static struct span urls[COUNT];
    static bool is_handled[COUNT];
    struct site_choice choice = {0};
    for (size_t i = 0; i < COUNT; i++) {
        urls[i] = (struct span){texts[i],
                                (size_t)snprintf(texts[i], sizeof texts[i], "www.s%zu.example", i)};
        if (i % 3 > 0) {
            add(&choice, SITES_SKIPPED, texts[i] + (i % 3 == 1 ? strlen("www.") : 0));
        }
    }
    assert_in_range(site_choice_memory(&choice), 20000 * 20, 20010 * 20);
    site_choice_seal(&choice);
    assert_in_range(site_choice_memory(&choice), 20000 * 12, 20010 * 12);
    site_choice_decide(&choice, urls, COUNT, is_handled);
    for (size_t i = 0; i < COUNT; i++) {
        assert_int_equal(is_handled[i], i % 3 == 0);
    }
    site_choice_free(&choice);
}

// Fails unless exactly one part has the URL.
static uint32_t part_of(const char *url, uint32_t part_count) {
    uint32_t found = 0;
    for (uint32_t part = 1; part <= part_count; part++) {
        if (handles(&(struct site_choice){.part = part, .part_count = part_count}, url)) {
            assert_int_equal(found, 0);
            found = part;
        }
    }
    assert_int_not_equal(found, 0);
    return found;
}

TEST(a_site_has_one_part_for_good) {
    assert_int_equal(site_hash(span_of("a.example")), 0x9ec428c465056f88U);
    assert_int_equal(part_of("https://A.example:81/x", 1000), 0x9ec428c465056f88U % 1000 + 1);
    assert_int_equal(part_of("xn--bcher-kva.example", 1000),
                     part_of("http://BÜCHER.example/", 1000));
    assert_int_equal(part_of("no site", 7), 1);
}

TEST(a_part_is_k_of_n) {
    static const char *const refused[] = {"",   "2",  "0/2",   "3/2",  "1/0",
                                          "/2", "1/", "1/2/3", "-1/2", "1/4294967296"};
    struct site_choice choice = {0};
    struct error error;
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_false(site_choice_set_part(&choice, refused[i], &error));
    }
    assert_true(site_choice_set_part(&choice, "02/8", &error));
    assert_int_equal(choice.part, 2);
    assert_int_equal(choice.part_count, 8);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_site_is_a_host_in_one_spelling),
        cmocka_unit_test(a_host_that_no_name_can_be_is_no_site),
        cmocka_unit_test(the_longest_name_decides),
        cmocka_unit_test(lines_are_read_as_blocklists_have_them),
        cmocka_unit_test(what_is_no_name_is_refused),
        cmocka_unit_test(a_large_list_has_its_names_and_no_others),
        cmocka_unit_test(a_site_has_one_part_for_good),
        cmocka_unit_test(a_part_is_k_of_n),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
