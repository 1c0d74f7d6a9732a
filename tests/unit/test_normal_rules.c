// The rules that came with revision 2, ignored parameters, and the lists that name them. The forms
// asserted here are stored in users' filters: a change to one is a change of format.
#include "text_checks.h"

#include "key/normal.h"

// A URL, and its form unless that is the URL.
typedef const char *const vector[2];

static void check_vectors(const char *rules, const char *ignored, vector *vectors, size_t count) {
    struct normalizer normalizer = {.ignored_params = ignored};
    assert_true(normal_rules_parse(rules, &normalizer.rules, &(struct error){0}));
    for (size_t i = 0; i < count; i++) {
        const char *form = vectors[i][1] ? vectors[i][1] : vectors[i][0];
        assert_span(normalize(&normalizer, span_of(vectors[i][0])), span_of(form));
    }
    normalizer_free(&normalizer);
}

#define CHECK(rules, ignored, ...)                                                                 \
    check_vectors(rules, ignored, (vector[]){__VA_ARGS__}, COUNT_OF(((vector[]){__VA_ARGS__})))

TEST(a_host_takes_its_shorter_spelling) {
    CHECK("host", NULL, {"http://xn--bcher-kva.example/ü", "http://bücher.example/ü"},
          {"http://BÜCHER.example./", "http://bücher.example/"},
          {"http://XN--BCHER-KVA.example:81", "http://bücher.example:81"},
          {"http://b%C3%BCcher。example/", "http://bücher.example/"},
          {"http://ДОСТОПРИМЕЧАТЕЛЬНОСТИ.xn--p1ai/", "http://xn--80ahdbmduendahfomlfhf6g3e.рф/"},
          {"http://www.example.com./a./", "http://www.example.com/a./"});
    CHECK("host", NULL, {"http://a../"}, {"http://./"}, {"http://xn--/"}, {"http://xn--abc-/"},
          {"http://xn---tda/"}, {"http://xn--99999999999999999999/"}, {"http://\xff.example/"},
          {"http://xn--wca/"}, {"ipfs://xn--tda./"});
    CHECK("default", NULL, {"http://xn--bcher-kva.example./"});
}

TEST(bare_urls_follow_the_other_rules) {
    CHECK("default,www,bare", NULL, {"WWW.A.example", "a.example/"},
          {"A.example:08080/x/../y?b&a&utm_x#f", "a.example:8080/y?a&b"},
          {"/x/./%41?utm_source=a#f", "/x/A"}, {"//U@A/x#f", "//U@a/x"},
          {"a.example/?u=http://B/#f", "a.example/?u=http://B/"});
    CHECK("default,bare", NULL, {"Word#1"}, {"A@B.example"}, {"mailto:A@B.example"}, {"../A/./b"},
          {"End."}, {"A.b c"}, {"A.b:x"}, {"?b&a"}, {"/.//A.example"}, {"a.example:80/"});
    CHECK("default,scheme,bare", NULL, {"a.example:443", "a.example/"});
    CHECK("slash,bare", NULL, {"/x/", "/x"}, {"/"}, {"A.example/", "A.example"});
}

TEST(escapes_merges_raw_and_escaped) {
    CHECK("escapes", NULL,
          {"http://a/%20%21%22%27%28%29%2a%3C%3E%5b%5D%5E%60%7B%7C%7D%C3%A9",
           "http://a/ !\"'()*<>[]^`{|}é"},
          {"http://example.com/a+b?q=a+b%20c d#e+f%20", "http://example.com/a+b?q=a b c d#e+f "},
          {"http://a/?a&amp;b&#38;c&#038;d&#x26;e&amp;amp;#38;f", "http://a/?a&b&c&d&e&f"},
          {"http://a/%2F%3F%23%25%5C%41%00?%26%3D%2B%3B%2C&#39;&amp"});
    CHECK("default,escapes", NULL,
          {"http://a/my file?z=1&#038;utm_term=a+b&amp;a=2#f", "http://a/my file?a=2&z=1"},
          {"http://a/my%20file?z=1&utm_term=a%20b&a=2", "http://a/my file?a=2&z=1"},
          {"http://a/?utm_source=x 2026-01-01"}, {"http://a/#top 200"}, {"http://a/b Issue #7"},
          {"http://a/?amp;z&a"});
}

#define TOKEN "0123456789abcdef0123456789ABCDEF"

TEST(sessions_go) {
    CHECK("session", NULL,
          {"http://example.com/a;jsessionid=1F.node2?x=1", "http://example.com/a?x=1"},
          {"http://a/b;JSESSIONID=1;v=2/c;sid=" TOKEN "/d#f", "http://a/b;v=2/c/d#f"},
          {"http://a/?x=1;jsessionid=1&y=2", "http://a/?x=1&y=2"},
          {"http://example.com/?x&PHPSESSID=1&y", "http://example.com/?x&y"},
          {"http://a/?ASPSESSIONIDQQ=1&ASP.NET_SessionId=1&CFID=1&CFTOKEN=1&jsessionid=1&osCsid=1"
           "&sessid=1&session_id=1&sessionid=1&zenid=1&sid=" TOKEN,
           "http://a/"});
    CHECK("session", NULL, {"http://a/?sid=17&session=2&xcfid=3&a=jsessionid&sid=" TOKEN "0"},
          {"http://a/jsessionid=1/;jsessionid"}, {"http://a/?PHPSESSID=1;topic=5"},
          {"http://a/;jsessionid=1 200"});
    CHECK("default,session", NULL, {"http://a/b/..;jsessionid=1/c", "http://a/c"});
}

TEST(values_leaves_the_names) {
    CHECK("values", NULL,
          {"http://example.com/a=1?z=1&id=&a&=2", "http://example.com/a=1?z&id&a&="},
          {"http://a/?a=1=2&a=3#b=4", "http://a/?a&a#b=4"},
          {"http://a/?a=1;b=2&c=3", "http://a/?a=1;b=2&c"});
    CHECK("default,values", NULL, {"http://a/?z=1&utm_x=1&a=2", "http://a/?a&z"});
}

TEST(case_is_for_path_and_query) {
    CHECK("case", NULL,
          {"http://example.com/A/%2F%41Ü?B=C#D", "http://example.com/a/%2f%41Ü?b=c#D"},
          {"HTTP://U@A.example/"}, {"Word"});
    CHECK("default,case,escapes", NULL,
          {"http://a/%41?B=1&AMP;a=2&#38;C#/D", "http://a/a?a=2&b=1&c#/D"});
    CHECK("case", "Ref", {"http://a/?REF=1&ref=2&X", "http://a/?x"});
}

TEST(index_pages_are_their_folders) {
    CHECK("index", NULL, {"http://example.com/index.html", "http://example.com/"},
          {"http://a/b/index.htm#c", "http://a/b/#c"}, {"http://a/index.php?p=1", "http://a/?p=1"},
          {"http://a/default.asp", "http://a/"}, {"http://a/Default.aspx", "http://a/"});
    CHECK("index", NULL, {"http://a/myindex.html"}, {"http://a/index.php/post"},
          {"http://index.html"}, {"http://a/?p=/index.html"}, {"http://a/index.html.gz"},
          {"http://a/index.html 200"});
    CHECK("default,index,slash", NULL, {"http://a/b/index.php/index.html/", "http://a/b"},
          {"http://a/index.html", "http://a/"});
}

TEST(ids_are_whole_segments) {
    CHECK("ids", NULL,
          {"http://example.com/product/123/7?id=4#5", "http://example.com/product/0/0?id=4#5"},
          {"http://a/123E4567-e89b-12d3-a456-426614174000/", "http://a/0/"},
          {"http://a/0123456789abcdef.tar.gz", "http://a/0.tar.gz"},
          {"http://10.0.0.1:81//12.html", "http://10.0.0.1:81//0.html"});
    CHECK("ids", NULL, {"http://a/v2/2a/p-12/-1/1.2/1./.1"}, {"http://a/0123456789abcde"},
          {"http://a/123e4567-e89b-12d3-a456-42661417400g"}, {"http://a/12 200"}, {"http://a"});
}

TEST(site_leaves_the_site) {
    CHECK("site", NULL, {"https://U@WWW.A.example.:81/x?y#z", "www.a.example"},
          {"a.example/x", "a.example"}, {"http://xn--bcher-kva.example/", "bücher.example"},
          {"Word"}, {"file:///A/../b"});
    CHECK("default,www,site", NULL, {"http://WWW.a.example/x", "a.example"});
}

TEST(parameters_are_ignored_with_or_without_rules) {
    CHECK("none", "a%2Cb&f[x]&ref&t_*",
          {"http://example.com/?z=1&ref=x&b=2", "http://example.com/?z=1&b=2"},
          {"HTTP://A/./?ref&t_&t_x=1&%72ef=2&f%5Bx%5D=1&a,b=1#f", "HTTP://A/./#f"},
          {"http://a/ref?REF=1&refs=1&re=1&t=1&x=ref#?ref=1"}, {"http://a/?ref=1;id=2"},
          {"http://a/?ref=1 200"}, {"http://a/?ref=1&#038;id=2"}, {"a.example/?ref=1"});
    CHECK("none", "next", {"http://a/?next=/x?y=1&z", "http://a/?z"},
          {"http://a/?next=https://b/?y=1", "http://a/"}, {"http://a/?next=1?id=2"});
    CHECK("default,bare", "ref", {"A.example?z&ref=1&a", "a.example/?a&z"});
    CHECK("none", "*", {"http://a/b?x=1&y", "http://a/b"});
    CHECK("none", "", {"http://a/b?=1&y"});
}

TEST(the_list_of_parameters_is_sorted_and_distinct) {
    static const char *const names[] = {"m", "z*", "ab", "a", "m", "abc", "a!", "z*", "ab"};
    char list[IGNORED_PARAMS_SIZE] = "";
    struct error error;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_true(ignored_params_add(list, names[i], &error));
    }
    static const char *const refused[] = {"a,b", "a&b", "a=1", "?a", "*a", "a b", "a\n"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        assert_false(ignored_params_add(list, refused[i], &error));
    }
    assert_string_equal(list, "a&a!&ab&abc&m&z*");
}

TEST(the_list_of_parameters_is_limited) {
    char list[IGNORED_PARAMS_SIZE] = "";
    struct error error;
    memset(list, 'z', IGNORED_PARAMS_SIZE - sizeof "a&");
    assert_false(ignored_params_add(list, "ab", &error));
    assert_string_equal(error.message, "the names take more than 1023 bytes together");
    assert_true(ignored_params_add(list, "a", &error));
    assert_int_equal(strlen(list), IGNORED_PARAMS_SIZE - 1);
}

TEST(rule_lists_read_back_in_the_newest_revision) {
    struct error error;
    uint32_t parsed = 0;
    for (uint32_t rules = 0; rules <= NORMAL_ALL_RULES; rules++) {
        struct buffer list = {0};
        struct buffer again = {0};
        normal_rules_format(rules, &list);
        assert_true(normal_rules_parse(list.data, &parsed, &error));
        assert_int_equal(parsed, rules ? rules | NORMAL_REVISION_2 : 0);
        assert_int_equal(normal_rules_revision(parsed), rules ? 2 : 0);
        normal_rules_format(parsed, &again);
        assert_text(&again, list.data);
        if (rules == (NORMAL_DEFAULT | NORMAL_WWW)) {
            assert_text(&list, "default,www");
        }
        buffer_free(&list);
        buffer_free(&again);
    }
    assert_int_equal(normal_rules_revision(NORMAL_DEFAULT), 1);
    assert_false(normal_rules_parse("www,", &parsed, &error));
    assert_false(normal_rules_parse("default,wwww", &parsed, &error));
    assert_non_null(strstr(error.message, "no rule \"wwww\"; choose from default, syntax"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_takes_its_shorter_spelling),
        cmocka_unit_test(bare_urls_follow_the_other_rules),
        cmocka_unit_test(escapes_merges_raw_and_escaped),
        cmocka_unit_test(sessions_go),
        cmocka_unit_test(values_leaves_the_names),
        cmocka_unit_test(case_is_for_path_and_query),
        cmocka_unit_test(index_pages_are_their_folders),
        cmocka_unit_test(ids_are_whole_segments),
        cmocka_unit_test(site_leaves_the_site),
        cmocka_unit_test(parameters_are_ignored_with_or_without_rules),
        cmocka_unit_test(the_list_of_parameters_is_sorted_and_distinct),
        cmocka_unit_test(the_list_of_parameters_is_limited),
        cmocka_unit_test(rule_lists_read_back_in_the_newest_revision),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
