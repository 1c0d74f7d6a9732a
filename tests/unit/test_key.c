// --field, the checks of key options, and what all sources of a key have in common.
#include "reading_checks.h"

#include "key/normal.h"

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
        {KEY_FIELD, {"0"}, 0, 0},    {KEY_FIELD, {"-"}, 0, 0},   {KEY_FIELD, {"2x"}, 0, 0},
        {KEY_COLUMN, {"0"}, 0, 0},   {KEY_COLUMN, {"-1"}, 0, 0}, {KEY_COLUMN, {" "}, 0, 0},
        {KEY_COLUMN, {"u"}, '"', 0}, {KEY_JSON, {""}, 0, 0},     {KEY_JSON, {"a..b"}, 0, 0},
        {KEY_JSON, {"a."}, 0, 0},    {KEY_JSON, {"a"}, ',', 0},  {KEY_WHOLE_RECORD, {NULL}, ',', 0},
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct error error = {0};
        assert_false(key_options_check(&refused[i], &error));
        assert_string_not_equal(error.message, "");
    }
}

// Each record's key as a letter, which is the same for keys that are.
static void check_likeness(struct reader_options options, const char *input, const char *letters) {
    struct reading reading;
    read_input(&reading, options, span_of(input), 0);
    assert_text(&reading.reports, NULL);
    assert_int_equal(reading.record_count, strlen(letters));
    size_t size = reading.keys.size / strlen(letters);
    for (size_t i = 0; letters[i]; i++) {
        for (size_t j = 0; j < i; j++) {
            bool is_same =
                memcmp(reading.keys.data + i * size, reading.keys.data + j * size, size) == 0;
            assert_int_equal(is_same, letters[i] == letters[j]);
        }
    }
    reading_free(&reading);
}

TEST(several_values_are_one_key) {
    check_likeness(KEYED(.source = KEY_FIELD, .selectors = {"1", "-1"}),
                   "ab c\na bc\nab x c\nc ab\n", "ABAC");
    check_likeness(KEYED(.source = KEY_COLUMN, .selectors = {"3", "date"}),
                   "Title\nn,Date,url\n1,d,a\n2,d,b\n3,\"d\",a\n4,,a\n5,e,a\n", "ABACD");
    check_likeness(KEYED(.source = KEY_JSON, .selectors = {"u", "d"}),
                   "{\"u\":\"\\u0061\",\"d\":\"\\u0062\"}\n{\"d\":\"b\",\"u\":\"a\"}\n{\"u\":\"a\","
                   "\"d\":null}\n{\"u\":\"a\",\"d\":\"\"}\n{\"u\":\"a\\u0000b\",\"d\":\"\"}",
                   "AABBC");
}

TEST(only_the_first_value_is_normalized) {
    check_likeness(
        KEYED(.source = KEY_FIELD, .selectors = {"1", "2"}, .normal_form = NORMAL_DEFAULT),
        "http://A http://b\nhttp://a/ http://b\nhttp://a/ http://B\n", "AAB");
}

TEST(every_value_must_be_there) {
    check(KEYED(.source = KEY_JSON, .selectors = {"u", "d"}), "{\"u\":1}\n{\"u\":\"\",\"d\":1}",
          EXPECT(.reports = AT "1: no field \"d\"|" AT "2: field \"u\" is empty|"));
    check(KEYED(.source = KEY_COLUMN, .selectors = {"u", "d"}), "u,x\n1,2\n",
          EXPECT(.reports = AT " no column \"d\"; the columns are \"u\", \"x\"|"));
}

TEST(values_are_limited) {
    struct key_options options = {0};
    struct error error;
    static const char ones[] = "1111111111111111";
    for (size_t i = 0; i < KEY_MAX_VALUES; i++) {
        assert_true(key_options_add(&options, KEY_FIELD, ones + i, &error));
    }
    assert_true(key_options_add(&options, KEY_FIELD, "1", &error));
    assert_false(key_options_add(&options, KEY_FIELD, "2", &error));
    assert_string_equal(error.message, "at most 16 values can be compared");
}

TEST(an_origin_has_the_url_as_it_came) {
    check(KEYED(.normal_form = NORMAL_DEFAULT), "\n HTTP://A\n",
          EXPECT(.keys = "http://a/|", .origins = AT "2:HTTP://A|", .blank_count = 1));
    check(KEYED(.source = KEY_JSON, .selectors = {"u"}, .normal_form = NORMAL_DEFAULT),
          "[\r\n{\r\n\"u\":\"HTTP:\\/\\/A\"},\r\n{\"u\":\"b\"}]",
          EXPECT(.keys = "http://a/|b|", .origins = AT "2:HTTP://A|" AT "4:b|"));
    check(KEYED(.source = KEY_COLUMN, .selectors = {"u", "n"}), "n,u\n\"1\n\",\"a\"\"b\"\n2,c",
          EXPECT(.texts = "\"1\n\",\"a\"\"b\"|2,c|", .header = "n,u",
                 .origins = AT "2:a\"b|" AT "4:c|"));
}

TEST(no_record_is_lost_when_keys_fill_their_room) {
    struct buffer input = {0};
    struct buffer keys = {0};
    for (int i = 0; i < 2000; i++) {
        buffer_printf(&input, "HTTP://A/%0200d\n", i);
        buffer_printf(&keys, "http://a/%0200d|", i);
    }
    check(KEYED(.normal_form = NORMAL_DEFAULT), input.data, EXPECT(.keys = keys.data));
    buffer_free(&input);
    buffer_free(&keys);
}

TEST(normalizing_no_url_with_a_scheme_gets_a_hint) {
    check(KEYED(.normal_form = NORMAL_DEFAULT), "A.test\n",
          EXPECT(.keys = "A.test|",
                 .hints = "no URL has a scheme such as https://, so none was normalized; the rule "
                          "bare does that, in a filter made with --normalize=default,bare|"));
    check(KEYED(.normal_form = NORMAL_DEFAULT), "A.test\nhttp://b/",
          EXPECT(.keys = "A.test|http://b/|"));
    check(KEYED(.normal_form = NORMAL_DEFAULT | NORMAL_BARE), "/x", EXPECT(.keys = "/x|"));
    check(KEYED(.normal_form = NORMAL_DEFAULT), "", EXPECT(.keys = ""));
}

TEST(a_site_may_be_the_start_of_its_url) {
    check(KEYED(.normal_form = NORMAL_SITE), "a.example/x\na.example/y\nA.example/z\n",
          EXPECT(.keys = "a.example|a.example|a.example|"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blanks_separate_fields),
        cmocka_unit_test(every_given_delimiter_counts),
        cmocka_unit_test(raw_values_are_not_trimmed),
        cmocka_unit_test(a_url_has_one_key_wherever_it_stands),
        cmocka_unit_test(senseless_options_are_refused),
        cmocka_unit_test(several_values_are_one_key),
        cmocka_unit_test(only_the_first_value_is_normalized),
        cmocka_unit_test(every_value_must_be_there),
        cmocka_unit_test(values_are_limited),
        cmocka_unit_test(an_origin_has_the_url_as_it_came),
        cmocka_unit_test(no_record_is_lost_when_keys_fill_their_room),
        cmocka_unit_test(normalizing_no_url_with_a_scheme_gets_a_hint),
        cmocka_unit_test(a_site_may_be_the_start_of_its_url),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
