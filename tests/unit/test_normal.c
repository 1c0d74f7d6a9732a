// The forms asserted here are stored in users' filters: a change to one is a change of format.
#include "text_checks.h"

#include "key/normal.h"
#include "key/url.h"

#include <uriparser/Uri.h>

static void check_form(uint32_t rules, const char *url, const char *form) {
    struct normalizer normalizer = {.rules = rules};
    assert_span(normalize(&normalizer, span_of(url)), span_of(form));
    normalizer_free(&normalizer);
}

static void check_unchanged(uint32_t rules, const char *url) {
    check_form(rules, url, url);
}

TEST(syntax_merges_spellings) {
    static const char *const cases[][2] = {
        {"HTTP://User@WWW.EXAMPLE.ZZ.COM/Path", "http://User@www.example.zz.com/Path"},
        {"http://a:80", "http://a/"},
        {"https://a:0443?x", "https://a/?x"},
        {"ftp://a:21#x", "ftp://a/#x"},
        {"ws://a:80/", "ws://a/"},
        {"wss://a:443/", "wss://a/"},
        {"http://a:/", "http://a/"},
        {"http://a:0443/", "http://a:443/"},
        {"http://[::A]:80/", "http://[::a]/"},
        {"http://a/b/./c/../../../d//e/..", "http://a/d//"},
        {"http://a/b/%2e%2E/c/.", "http://a/c/"},
        {"http://%41/%7e%2d%41%2f%3f?%61=%26%2b#%5F", "http://a/~-A%2F%3F?a=%26%2B#_"},
        {"http://a/%c3%A9%ff b", "http://a/\xc3\xa9\xff b"},
        {"http://a/%%34%31%4%31%z%41%", "http://a/%%341%4%31%zA%"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_form(NORMAL_SYNTAX, cases[i][0], cases[i][1]);
    }
    check_unchanged(NORMAL_SYNTAX, "https://a:80/.b/..c/...//%2F%2541%20?b=/../&&a#x");
}

TEST(fragments_go_but_routes_stay) {
    check_form(NORMAL_FRAGMENT, "http://A/a#x?y", "http://A/a");
    check_form(NORMAL_FRAGMENT, "http://a/a?b#", "http://a/a?b");
    check_unchanged(NORMAL_DEFAULT, "http://a/#/a?z&utm_a");
    check_unchanged(NORMAL_DEFAULT, "http://a/#!a");
}

TEST(parameters_are_sorted_by_name_alone) {
    check_form(NORMAL_QUERY, "http://a/?b=2&a=9&b=1&ab&a-&B&a", "http://a/?B&a=9&a&a-&ab&b=2&b=1");
    check_form(NORMAL_QUERY, "http://a/?&b&&a=&", "http://a/?a=&b");
    check_form(NORMAL_QUERY, "http://example.com/a?", "http://example.com/a");
    check_form(NORMAL_DEFAULT, "http://a/?%62=1&a=2", "http://a/?a=2&b=1");
    check_unchanged(NORMAL_QUERY, "http://a/?b=1;a=2&utm_a");
}

TEST(tracking_parameters_go) {
    check_form(NORMAL_TRACKING, "http://a/?z&UTM_Source=x&&a&gclid=1#f", "http://a/?z&&a#f");
    check_form(NORMAL_TRACKING,
               "http://a/?__hsfp&__hssc&__hstc&_ga&_gl&_hsenc&_hsmi&_openstat&dclid&fbclid"
               "&gad_campaignid&gad_source&gbraid&gclid&gclsrc&igsh&igshid&li_fat_id&mc_cid&mc_eid"
               "&mkt_tok&msclkid&srsltid&ttclid&twclid&wbraid&yclid&utm_&",
               "http://a/");
    check_unchanged(NORMAL_TRACKING, "http://a/?utm=1&xgclid=1&gclids=1&ref=utm_a&id=gclid");
    check_unchanged(NORMAL_TRACKING, "http://a/?");
}

TEST(scheme_www_and_slash_are_optional) {
    const char *url = "https://www.example.com/a/";
    check_unchanged(NORMAL_DEFAULT, url);
    check_form(NORMAL_DEFAULT | NORMAL_SCHEME, url, "http://www.example.com/a/");
    check_form(NORMAL_DEFAULT | NORMAL_WWW, url, "https://example.com/a/");
    check_form(NORMAL_DEFAULT | NORMAL_SLASH, url, "https://www.example.com/a");
    check_form(NORMAL_KNOWN, "HTTPS://u@WWW.www.a:80//?b/", "http://u@a/?b/");
    check_form(NORMAL_SLASH, "http://example.com/?a", "http://example.com?a");
    check_unchanged(NORMAL_KNOWN, "ftps://www2.a/");
    check_unchanged(NORMAL_KNOWN, "http://www./");
}

TEST(what_is_not_a_url_stays) {
    static const char *const texts[] = {
        "Example.com/a#x", "/a/../b",       "mailto:A@B",  "//A/",          "://A",
        "1a://A",          "HTTP://A:x/#f", "HTTP://A B/", "HTTP://A/\t#f", "a b://C",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        check_unchanged(NORMAL_KNOWN, texts[i]);
    }
}

TEST(the_size_of_a_url_is_limited) {
    struct buffer url = {0};
    buffer_printf(&url, "http://a/?");
    append_repeated(&url, "b&a&", (URL_MAX_SIZE - url.size) / 4);
    buffer_printf(&url, "zzz");
    struct normalizer normalizer = {.rules = NORMAL_DEFAULT};
    assert_ptr_equal(normalize(&normalizer, buffer_span(&url)).data, url.data);
    url.size--;
    assert_int_equal(url.size, MIB);
    assert_true(span_starts_with(normalize(&normalizer, buffer_span(&url)), "http://a/?a&a&"));
    normalizer_free(&normalizer);
    buffer_free(&url);
}

TEST(a_plainly_normal_url_is_not_copied) {
    struct normalizer normalizer = {.rules = NORMAL_DEFAULT};
    struct span url = span_of("https://www.example.com/A/b.html?id=1&page=2");
    assert_ptr_equal(normalize(&normalizer, url).data, url.data);
    normalizer_free(&normalizer);
}

static void add_pieces(struct buffer *url, uint64_t *seed, const char *const *pieces,
                       size_t piece_count) {
    for (size_t count = random_below(seed, 9); count > 0; count--) {
        buffer_printf(url, "%s", pieces[random_below(seed, piece_count)]);
    }
}

static void make_odd_url(struct buffer *url, uint64_t *seed) {
    static const char *const starts[] = {"http://", "https://", "http://example.com/",
                                         "https://www."};
    static const char *const pieces[] = {
        "/",   "/",    ".", "..", "%", "%2e",  "%34", "%77",  "%2f",   "%c3",
        "4",   "a",    "B", "?",  "&", "=",    "#",   "!",    "@",     ":",
        ":80", ":443", "[", "]",  " ", "www.", "0",   "utm_", "gclid", "example",
    };
    url->size = 0;
    buffer_printf(url, "%s", RANDOM_ITEM(seed, starts));
    add_pieces(url, seed, pieces, COUNT_OF(pieces));
}

TEST(twice_changes_nothing) {
    uint64_t seed = 1;
    struct buffer url = {0};
    struct normalizer first = {0};
    struct normalizer second = {0};
    for (uint32_t round = 0; round < 200000; round++) {
        first.rules = second.rules = round & NORMAL_KNOWN;
        make_odd_url(&url, &seed);
        struct span form = normalize(&first, buffer_span(&url));
        assert_in_range(form.size, 1, url.size + NORMAL_MAX_GROWTH);
        assert_span(normalize(&second, form), form);
    }
    normalizer_free(&first);
    normalizer_free(&second);
    buffer_free(&url);
}

TEST(the_quick_test_agrees_with_the_rules) {
    uint64_t seed = 2;
    struct buffer url = {0};
    struct normalizer quick = {0};
    struct normalizer slow = {0};
    for (uint32_t round = 0; round < 100000; round++) {
        quick.rules = slow.rules = round & NORMAL_KNOWN;
        make_odd_url(&url, &seed);
        struct span form = normalize(&quick, buffer_span(&url));
        if (form.data == url.data) {
            url.data[0] = 'H'; // which fails the quick test
            assert_span(span_after(normalize(&slow, form), 1), span_after(form, 1));
        }
    }
    normalizer_free(&quick);
    normalizer_free(&slow);
    buffer_free(&url);
}

// Leaves out what uriparser does not do: default ports, empty paths and non-ASCII bytes.
static void make_valid_url(struct buffer *url, uint64_t *seed) {
    static const char *const starts[] = {"http://example.com/", "HTTPS://U%3a%41@Ex%41mple.COM:81/",
                                         "a+B://10.0.0.1/"};
    static const char *const path[] = {"a/",  "B",   "./",  "../", ".",
                                       "%2e", "%7E", "%2f", "%41", ";x"};
    static const char *const query[] = {"a", "=", "&", "/../", "%3d", "%5f", "?", "Z"};
    url->size = 0;
    buffer_printf(url, "%s", RANDOM_ITEM(seed, starts));
    add_pieces(url, seed, path, COUNT_OF(path));
    for (const char *mark = "?#"; *mark; mark++) {
        if (random_below(seed, 2)) {
            buffer_printf(url, "%c", *mark);
            add_pieces(url, seed, query, COUNT_OF(query));
        }
    }
}

TEST(syntax_agrees_with_uriparser) {
    uint64_t seed = 3;
    struct buffer url = {0};
    for (int round = 0; round < 20000; round++) {
        make_valid_url(&url, &seed);
        UriUriA parsed;
        char theirs[256];
        assert_int_equal(uriParseSingleUriA(&parsed, url.data, NULL), URI_SUCCESS);
        assert_int_equal(uriNormalizeSyntaxA(&parsed), URI_SUCCESS);
        assert_int_equal(uriToStringA(theirs, &parsed, sizeof theirs, NULL), URI_SUCCESS);
        uriFreeUriMembersA(&parsed);
        check_form(NORMAL_SYNTAX, url.data, theirs);
    }
    buffer_free(&url);
}

TEST(rule_lists_read_back) {
    struct error error;
    uint32_t parsed = 0;
    for (uint32_t rules = 0; rules <= NORMAL_KNOWN; rules++) {
        struct buffer list = {0};
        normal_rules_format(rules, &list);
        assert_true(normal_rules_parse(list.data, &parsed, &error));
        assert_int_equal(parsed, rules);
        if (rules == (NORMAL_DEFAULT | NORMAL_WWW)) {
            assert_text(&list, "default,www");
        }
        buffer_free(&list);
    }
    assert_false(normal_rules_parse("www,", &parsed, &error));
    assert_false(normal_rules_parse("default,wwww", &parsed, &error));
    assert_non_null(strstr(error.message, "no rule \"wwww\"; choose from default, syntax"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(syntax_merges_spellings),
        cmocka_unit_test(fragments_go_but_routes_stay),
        cmocka_unit_test(parameters_are_sorted_by_name_alone),
        cmocka_unit_test(tracking_parameters_go),
        cmocka_unit_test(scheme_www_and_slash_are_optional),
        cmocka_unit_test(what_is_not_a_url_stays),
        cmocka_unit_test(the_size_of_a_url_is_limited),
        cmocka_unit_test(a_plainly_normal_url_is_not_copied),
        cmocka_unit_test(twice_changes_nothing),
        cmocka_unit_test(the_quick_test_agrees_with_the_rules),
        cmocka_unit_test(syntax_agrees_with_uriparser),
        cmocka_unit_test(rule_lists_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
