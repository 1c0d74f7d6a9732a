// What holds for every URL and every set of rules. tests/cli/normal_form.bats has the comparison
// with the WHATWG URL standard.
#include "text_checks.h"

#include "key/host.h"
#include "key/normal.h"

#include <uriparser/Uri.h>

#define FIRST_RULES (NORMAL_HOST - 1U)

static void add_pieces(struct buffer *url, uint64_t *seed, const char *const *pieces,
                       size_t piece_count) {
    for (size_t count = random_below(seed, 9); count > 0; count--) {
        const char *piece = pieces[random_below(seed, piece_count)];
        buffer_append(url, piece, strlen(piece));
    }
    *buffer_reserve(url, 1) = 0;
}

static void make_odd_url(struct buffer *url, uint64_t *seed) {
    static const char *const starts[] = {
        "http://", "https://www.", "http://example.com/", "http://example.com/?", "x://",
        "/",       "A.b"};
    static const char *const pieces[] = {
        "/",    "/",    ".",          "..",      "%",     "%2e",     "%34", "%77",     "%2f",
        "%c3",  "4",    "a",          "B",       "?",     "&",       "&",   "=",       "#",
        "!",    "@",    ":",          ":80",     ":443",  "[",       "]",   " ",       "www.",
        "0",    "utm_", "gclid",      "example", "\\",    ";",       "+",   "%20",     "%5B",
        "amp;", "#38;", "cfid=",      "=/",      "=x://", ";cfid=1", "Ü",   "xn--tda", "。",
        "AMP;", "%41",  "/index.php", "/12",
    };
    url->size = 0;
    buffer_printf(url, "%s", RANDOM_ITEM(seed, starts));
    add_pieces(url, seed, pieces, COUNT_OF(pieces));
}

// By turns: a set of revision 1, one rule alone, and any set with or without ignored parameters.
static void choose_rules(struct normalizer *normalizer, uint32_t round) {
    uint32_t turn = round / 4;
    normalizer->ignored_params = round % 4 == 3 ? "B*&a" : NULL;
    normalizer->rules = round % 4 == 0 ? turn & FIRST_RULES
                        : round % 4 == 1
                            ? NORMAL_REVISION_2 | 1U << turn % __builtin_popcount(NORMAL_ALL_RULES)
                            : NORMAL_REVISION_2 | (turn * 40503 & NORMAL_ALL_RULES);
}

TEST(twice_changes_nothing) {
    uint64_t seed = 1;
    struct buffer url = {0};
    struct normalizer first = {0};
    struct normalizer second = {0};
    for (uint32_t round = 0; round < 400000; round++) {
        choose_rules(&first, round);
        choose_rules(&second, round);
        make_odd_url(&url, &seed);
        struct span form = normalize(&first, buffer_span(&url));
        assert_in_range(form.size, 1, url.size + (first.rules & NORMAL_SYNTAX ? 1 : 0));
        assert_span(normalize(&second, form), form);
    }
    normalizer_free(&first);
    normalizer_free(&second);
    buffer_free(&url);
}

TEST(the_quick_test_agrees_with_the_rules) {
    uint64_t seed = 2;
    struct buffer url = {0};
    struct normalizer normalizer = {0};
    size_t compared = 0;
    for (uint32_t round = 0; round < 200000; round++) {
        choose_rules(&normalizer, round);
        if (round / 4 % 8 > 0) { // mostly, only rules under which a URL can pass
            normalizer.rules &= NORMAL_REVISION_2 | (NORMAL_CASE - 1);
        }
        make_odd_url(&url, &seed);
        if (url.data[0] == 'h' && normalize(&normalizer, buffer_span(&url)).data == url.data) {
            url.data[0] = 'H'; // which fails the quick test
            struct span form = normalize(&normalizer, buffer_span(&url));
            assert_span(span_after(form, 1), span_after(buffer_span(&url), 1));
            compared += form.data != url.data;
        }
    }
    assert_true(compared > 10000);
    normalizer_free(&normalizer);
    buffer_free(&url);
}

TEST(punycode_reads_back) {
    static const uint32_t firsts[] = {'a', 0x80, 0x430, 0x4e00, 0x1f600, 0x10ffe6};
    uint64_t seed = 4;
    size_t compared = 0;
    for (int round = 0; round < 20000; round++) {
        struct label label = {.count = 1 + random_below(&seed, round % 9 ? 12 : MAX_LABEL_POINTS)};
        for (size_t i = 0; i < label.count; i++) {
            label.points[i] = RANDOM_ITEM(&seed, firsts) + (uint32_t)random_below(&seed, 26);
        }
        char text[MAX_PUNYCODE_SIZE];
        size_t size = (size_t)(punycode_encode(&label, text) - text);
        struct label read;
        assert_int_equal(punycode_decode((struct span){text, size}, &read),
                         size <= MAX_LABEL_POINTS);
        if (size <= MAX_LABEL_POINTS) {
            assert_int_equal(read.count, label.count);
            assert_memory_equal(read.points, label.points, label.count * sizeof label.points[0]);
            compared++;
        }
    }
    assert_true(compared > 10000);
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
    struct normalizer normalizer = {0};
    for (int round = 0; round < 20000; round++) {
        make_valid_url(&url, &seed);
        UriUriA parsed;
        char theirs[256];
        assert_int_equal(uriParseSingleUriA(&parsed, url.data, NULL), URI_SUCCESS);
        assert_int_equal(uriNormalizeSyntaxA(&parsed), URI_SUCCESS);
        assert_int_equal(uriToStringA(theirs, &parsed, sizeof theirs, NULL), URI_SUCCESS);
        uriFreeUriMembersA(&parsed);
        bool is_for_web = url.data[0] != 'a';
        normalizer.rules = NORMAL_SYNTAX | (is_for_web && round % 2 ? NORMAL_REVISION_2 : 0);
        assert_span(normalize(&normalizer, buffer_span(&url)), span_of(theirs));
    }
    normalizer_free(&normalizer);
    buffer_free(&url);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(twice_changes_nothing),
        cmocka_unit_test(the_quick_test_agrees_with_the_rules),
        cmocka_unit_test(punycode_reads_back),
        cmocka_unit_test(syntax_agrees_with_uriparser),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
