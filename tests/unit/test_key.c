// --field, the checks of key options, and what all sources of a key have in common.
#include "reading_checks.h"

#include "key/normal_rules.h"

#define FIELD(number, separator)                                                                   \
    KEYED(.source = KEY_FIELD, .selectors = {(number)}, .delimiter = (separator))

#define LONG_URL "http://example.com/longer/than/two/steps"

TEST(blanks_separate_fields) {
    const char *input = " a \t " LONG_URL "  c \nd e\n";
    check(FIELD("2", 0), input,
          EXPECT(.keys = LONG_URL "|e|", .texts = "a \t " LONG_URL "  c|d e|"));
    check(FIELD("-1", 0), input, EXPECT(.keys = "c|e|"));
    check(FIELD("-2", 0), input, EXPECT(.keys = LONG_URL "|d|"));
    check(FIELD("3", 0), input, EXPECT(.keys = "c|", .reports = AT "2: no field 3|"));
    check(FIELD("-3", 0), input, EXPECT(.keys = "a|", .reports = AT "2: no field -3|"));
}

TEST(every_given_delimiter_counts) {
    check(FIELD("2", '\t'), "\t a b \t\n\t\t\nx\t\ty\n",
          EXPECT(.keys = "a b|", .texts = "\t a b \t|", .blank_count = 1,
                 .reports = AT "3: field \"2\" is empty|"));
    check(FIELD("-2", ','), LONG_URL ",\n\"a,b\",c\n", EXPECT(.keys = LONG_URL "|b\"|"));
}

TEST(raw_values_are_not_trimmed) {
    struct reader_options options = FIELD("2", ',');
    options.raw = true;
    check(options, "a, b\r\n", EXPECT(.keys = " b\r|"));
}

TEST(a_url_has_one_key_wherever_it_stands) {
    const struct {
        struct reader_options options;
        const char *input;
        const char *header;
    } cases[] = {
        {PLAIN, " HTTP://a?y=\"2&x=1\nhttp://b\n", NULL},
        {FIELD("-1", 0), "[url] - HTTP://a?y=\"2&x=1\nhttp://b\n", NULL},
        {KEYED(.source = KEY_JSON, .selectors = {"u"}),
         "{\"u\":\" HTTP:\\/\\/a?y=\\\"2\\u0026x=1\\n\"}\n{\"u\":\"http://b\"}", NULL},
        {KEYED(.source = KEY_COLUMN, .selectors = {"u"}), "u\n\" HTTP://a?y=\"\"2&x=1\"\nhttp://b",
         "u"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct reader_options options = cases[i].options;
        check(options, cases[i].input,
              EXPECT(.keys = "HTTP://a?y=\"2&x=1|http://b|", .header = cases[i].header));
        options.key.normal_form = NORMAL_DEFAULT;
        check(options, cases[i].input,
              EXPECT(.keys = "http://a/?x=1&y=\"2|http://b/|", .header = cases[i].header));
    }
}

TEST(senseless_options_are_refused) {
    static const struct key_options refused[] = {
        {KEY_FIELD, {"0"}, 0, 0},
        {KEY_FIELD, {"-"}, 0, 0},
        {KEY_FIELD, {"2x"}, 0, 0},
        {KEY_COLUMN, {"0"}, 0, 0},
        {KEY_COLUMN, {"-1"}, 0, 0},
        {KEY_COLUMN, {" "}, 0, 0},
        {KEY_COLUMN, {"u"}, '"', 0},
        {KEY_JSON, {""}, 0, 0},
        {KEY_JSON, {"a..b"}, 0, 0},
        {KEY_JSON, {"a."}, 0, 0},
        {KEY_JSON, {"a"}, ',', 0},
        {KEY_WHOLE_RECORD, {NULL}, ',', 0},
        {KEY_WHOLE_RECORD, {NULL}, 0, NORMAL_KNOWN + 1},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct error error = {0};
        assert_false(key_options_check(&refused[i], &error));
        assert_string_not_equal(error.message, "");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blanks_separate_fields),
        cmocka_unit_test(every_given_delimiter_counts),
        cmocka_unit_test(raw_values_are_not_trimmed),
        cmocka_unit_test(a_url_has_one_key_wherever_it_stands),
        cmocka_unit_test(senseless_options_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
