// The forms asserted here are stored in users' filters: a change to one is a change of format.
#include "text_checks.h"

#include "key/normal.h"
#include "key/url.h"

#define FIRST_RULES (NORMAL_DEFAULT | NORMAL_SCHEME | NORMAL_WWW | NORMAL_SLASH)

static void check_one(struct normalizer normalizer, const char *url, const char *form) {
    assert_span(normalize(&normalizer, span_of(url)), span_of(form));
    normalizer_free(&normalizer);
}

// In both revisions.
static void check_form(uint32_t rules, const char *url, const char *form) {
    check_one((struct normalizer){.rules = rules}, url, form);
    check_one((struct normalizer){.rules = rules | NORMAL_REVISION_2}, url, form);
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
        {"HTTP://A:80?x y", "http://a/?x y"},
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
    check_form(FIRST_RULES, "HTTPS://u@WWW.www.a:80//?b/", "http://u@a/?b/");
    check_form(NORMAL_SLASH, "http://example.com/?a", "http://example.com?a");
    check_unchanged(FIRST_RULES, "ftp://www2.a/");
    check_unchanged(FIRST_RULES, "http://www./");
}

TEST(what_is_not_a_url_stays) {
    static const char *const texts[] = {
        "Example.com/a#x", "/a/../b",       "mailto:A@B",  "//A/",          "://A",
        "1a://A",          "HTTP://A:x/#f", "HTTP://A B/", "HTTP://A/\t#f", "a b://C",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        check_unchanged(FIRST_RULES, texts[i]);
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

TEST(revision_2_keeps_apart_what_revision_1_merged) {
    // The URL, its form in revision 1, and its form in revision 2 unless that is the URL.
    static const char *const cases[][3] = {
        {"http://a/?id=6&#038;p=1", "http://a/?id=6"},
        {"http://a/?id=6&amp;#x26;p=1", "http://a/?amp;&id=6"},
        {"http://a/?id=6&#38p=1", "http://a/?id=6"},
        {"http://A/it&#39;s/1", "http://a/it&", "http://a/it&#39;s/1"},
        {"http://a/b?utm_source=x 2026-01-01", "http://a/b"},
        {"http://a/b#top 200", "http://a/b"},
        {"http://a/b Issue #7", "http://a/b Issue "},
        {"http://a/b x/../y?z&a", "http://a/y?a&z"},
        {"http://a/x\\y/../z#f", "http://a/z", "http://a/x\\y/../z"},
        {"http://a\\X", "http://a\\x/"},
        {"http://a\\@B/", "http://a\\@b/"},
        {"http:///a/../b", "http:///b"},
        {"http://:80/a", "http:///a"},
        {"FILE:///C:/../x#f", "file:///x", "file:///C:/../x"},
        {"file://C:/x", "file://c/x"},
        {"s3://b/x/../y", "s3://b/y"},
        {"ipfs://QmAbC", "ipfs://qmabc/"},
        {"http://a/p?utm_source=x;id=5", "http://a/p"},
        {"http://a/p?utm_source=x?id=5&gclid=1", "http://a/p", "http://a/p?utm_source=x?id=5"},
        {"http://a/?a[]=2&a%5B%5D=1", "http://a/?a%5B%5D=1&a[]=2"},
        {"http://example.com/?a+b=2&a%20b=1", "http://example.com/?a%20b=1&a+b=2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *url = cases[i][0];
        check_one((struct normalizer){.rules = NORMAL_DEFAULT}, url, cases[i][1]);
        check_one((struct normalizer){.rules = NORMAL_DEFAULT | NORMAL_REVISION_2}, url,
                  cases[i][2] ? cases[i][2] : url);
    }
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
        cmocka_unit_test(revision_2_keeps_apart_what_revision_1_merged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
