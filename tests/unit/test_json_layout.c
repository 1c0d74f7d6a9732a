// Where JSON records begin and end: arrays, pretty-printing, CDXJ, and what an error costs.
#include "reading_checks.h"

#define JSON(path) KEYED(.source = KEY_JSON, .selectors = {(path)})
#define CUT ": JSON record is cut off|"

TEST(each_element_of_an_array_is_a_record) {
    struct expected two = {.keys = "a|b|", .texts = "{\"u\": \"a\"}|{\"u\": \"b\"}|"};
    check(JSON("u"), "[\n{\"u\": \"a\"},\n{\"u\": \"b\"}\n]\n", two);
    check(JSON("u"), "\xef\xbb\xbf [{\"u\": \"a\"},{\"u\": \"b\"}]", two);
    check(JSON("u"), "[\r\n{\"u\": \"a\"}\r\n][\r\n{\"u\": \"b\"}\r\n]\r\n[]\r\n", two);
    check(JSON("u"), "{\"u\": \"a\"}{\"u\": \"b\"}\n", two);
    check(JSON("u"), "[{},\n12,{\"u\":1}]",
          EXPECT(.keys = "1|", .reports = AT "1: no field \"u\"|" AT "2: no field \"u\"|"));
}

TEST(a_path_from_an_index_takes_the_array_for_the_record) {
    check(JSON("[1].u"), "[0,{\"u\":\"a\"}]\n[\n 1,\n {\"u\": \"b\"}\n]\n",
          EXPECT(.keys = "a|b|", .texts = "[0,{\"u\":\"a\"}]|[1,{\"u\":\"b\"}]|"));
}

TEST(a_pretty_record_is_printed_on_one_line) {
    struct expected two = {.keys = "a b|c|",
                           .texts = "{\"l\":[{\"u\":1}],\"u\":\"a b\"}|{\"u\":\"c\"}|"};
    check(JSON("u"),
          "{\n  \"l\": [\n    {\"u\": 1}\n  ],\n  \"u\": \"a b\"\n}\n{\n  \"u\": \"c\"\n}", two);
    check(JSON("u"),
          "[\n{\n\"l\": [\n{\n\"u\": 1\n}\n],\n\"u\": \"a b\"\n},\n{\n\"u\": \"c\"\n}\n]", two);
    check(JSON("u"), "[{\r\t\"l\": [{\"u\": 1}],\r\t\"u\": \"a b\"\r}, {\r\t\"u\": \"c\"\r}]", two);
    check(JSON("u"), "{\"l\": [{\"u\": 1}],\n \"u\": \"a b\"}\n{\"u\":\"c\"}\n", two);
}

TEST(cdxj_is_printed_whole) {
    check(JSON("u"), "example,a)/{x} 2020 {\"u\": \"a\"}\n1,2)/\t2021\t{\"u\": \"b\"}\n",
          EXPECT(.keys = "a|b|",
                 .texts = "example,a)/{x} 2020 {\"u\": \"a\"}|1,2)/\t2021\t{\"u\": \"b\"}|"));
    check(JSON("u"), "x 1 {\"u\": 1\nx 2 {\"u\": 2}\nb\", \"x\": {\"u\": 3}\n",
          EXPECT(.keys = "2|", .reports = AT "1" CUT AT "3: not valid JSON at byte 1|"));
}

TEST(cdxj_headers_are_skipped_wherever_they_stand) {
    check(JSON("u"),
          "\xef\xbb\xbf!OpenWayback-CDXJ 1.0\r\n!meta 0 {\"u\": \"m\"}\nx 1 {\"u\": \"a\"}\n"
          "!context [\"c\"]\nx 2 {\"u\": \"b\"}\n!keys",
          EXPECT(.keys = "a|b|"));
    check(PLAIN, "!meta\n", EXPECT(.keys = "!meta|"));
}

TEST(a_line_cut_anywhere_costs_only_itself_and_holds_nothing_back) {
    const char *record = "{\"l\":[1,{\"u\":[]}],\"u\":\"x\"}";
    for (int size = 1; size < (int)strlen(record); size++) {
        struct buffer input = {0};
        buffer_printf(&input, "{\"u\":\"a\"}\n%.*s\n{\"u\":\"b\"}\n", size, record);
        struct reading reading;
        read_input(&reading, JSON("u"), buffer_span(&input), (size_t)size % 5 + 1);
        assert_int_equal(reading.live_count, 2);
        assert_reading(
            &reading,
            EXPECT(.keys = "a|b|", .reports = size > 1 ? AT "2" CUT
                                                       : AT
                                                  "2: the record is not valid JSON in line 3|"));
        buffer_free(&input);
    }
}

TEST(an_element_comes_as_soon_as_it_ends) {
    check_live(JSON("u"), "[{\"u\":1}", 1);
    check_live(JSON("u"), "[\n{\"u\":1}", 1);
    check_live(JSON("u"), "{\n \"u\": 1\n}\n", 1);
}

TEST(a_long_record_comes_as_soon_as_it_ends_or_shows_its_cut) {
    static const char *const cases[][2] = {{"{\n\"x\": [\n", "0],\n\"u\": \"\\\"]\"\n}\n"},
                                           {"{\"x\": [", "\n{\"u\": 1}\n"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer input = {0};
        buffer_printf(&input, "%s", cases[i][0]);
        append_repeated(&input, i == 0 ? "{\"}\": 1},\n" : "{\"}\": 1}, ", 30000);
        buffer_printf(&input, "%s", cases[i][1]);
        struct reading reading;
        read_input(&reading, JSON("u"), buffer_span(&input), LARGEST_PIECE);
        assert_int_equal(reading.live_count, 1);
        assert_int_equal(reading.error_count, i);
        reading_free(&reading);
        buffer_free(&input);
    }
}

TEST(lines_that_lead_to_one_far_fault_are_not_each_scanned_to_it) {
    struct buffer input = {0};
    append_repeated(&input, "{\"a\":\n", 250);
    buffer_printf(&input, "\"%0100000d\" x\n{\"u\":1}\n", 0);
    check(JSON("u"), input.data,
          EXPECT(.keys = "1|", .reports = AT "1" CUT AT
                                             "2: JSON record is cut off; it goes on to line 250|" AT
                                             "251: not valid JSON at byte 100004|"));
    buffer_free(&input);
}

TEST(a_dot_is_the_value_itself) {
    struct expected two = {.keys = "a/b|c|", .texts = "\"a\\/b\"|\"c\"|"};
    check(JSON("."), "[\"a\\/b\", \"c\"]", two);
    check(JSON("."), "[\n  \"a\\/b\",\n  \"c\"\n]\n", two);
    check(JSON("."), "\"a\\/b\"\r\n\"c\"", two);
    check(JSON("."), "\"a\"\n{}\nhttp://b\n[12,null]\n\"c\"x",
          EXPECT(.keys = "a|12|", .reports = AT
                                  "2: field \".\" is an object; name one of its fields|" AT
                                  "3: not valid JSON at byte 1|" AT "4: field \".\" is null|" AT
                                  "5: not valid JSON at byte 4|"));
}

TEST(a_broken_pretty_record_is_one_error_and_gives_no_inner_object) {
    check(JSON("u"),
          "[\n {\n  \"a\" 1,\n  \"l\": [\n   {\"u\": 0}\n  ]\n },\n {\n  \"u\": 1\n }\n]\n",
          EXPECT(.keys = "1|", .reports = AT "2: the record is not valid JSON in line 3|"));
    check(JSON("u"), "{\n \"u\": 0,\n{\n \"u\": 1\n}\n",
          EXPECT(.keys = "1|", .reports = AT "1: the record is not valid JSON in line 3|"));
}

TEST(a_cut_array_gives_its_whole_elements_and_one_error) {
    check(JSON("u"), "[\n{\"u\":1}[\n{\"u\":2}\n]",
          EXPECT(.keys = "1|2|", .reports = AT " the JSON array is cut off|"));
    check(JSON("u"), "[\n{\"u\":1},\n",
          EXPECT(.keys = "1|", .reports = AT " the JSON array is cut off|"));
    check(JSON("u"), "[\n{\"u\":1},\n{\"u\"", EXPECT(.keys = "1|", .reports = AT "3" CUT));
    check(JSON("u"), "[{\"u\":1},{\"u\":\"", EXPECT(.keys = "1|", .reports = AT "1" CUT));
    check(JSON("u"), "[\n {\n  \"u\": 1\n },\n {\n  \"u\": 2",
          EXPECT(.keys = "1|", .reports = AT "5" CUT));
    check(JSON("u"), "[{\"u\":1},{x},{\"u\":2}]\n{\"u\":3}",
          EXPECT(.keys = "1|3|",
                 .reports = AT
                 "1: not valid JSON at byte 2 of an element; the rest of the line is skipped|"));
}

TEST(an_array_may_be_longer_than_a_record) {
    struct buffer element = {0};
    buffer_printf(&element, "{\"u\":1,\"x\":\"%01000d\"},", 0);
    struct buffer input = {0};
    buffer_printf(&input, "[");
    append_repeated(&input, element.data, 34000);
    buffer_printf(&input, "{\"u\":2}]");
    struct reading reading;
    read_input(&reading, JSON("u"), buffer_span(&input), 0);
    assert_text(&reading.reports, NULL);
    assert_int_equal(reading.record_count, 34001);
    assert_int_equal(reading.held, 0);
    reading_free(&reading);
    buffer_free(&input);
    buffer_free(&element);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_element_of_an_array_is_a_record),
        cmocka_unit_test(a_path_from_an_index_takes_the_array_for_the_record),
        cmocka_unit_test(a_pretty_record_is_printed_on_one_line),
        cmocka_unit_test(cdxj_is_printed_whole),
        cmocka_unit_test(cdxj_headers_are_skipped_wherever_they_stand),
        cmocka_unit_test(a_line_cut_anywhere_costs_only_itself_and_holds_nothing_back),
        cmocka_unit_test(an_element_comes_as_soon_as_it_ends),
        cmocka_unit_test(a_long_record_comes_as_soon_as_it_ends_or_shows_its_cut),
        cmocka_unit_test(lines_that_lead_to_one_far_fault_are_not_each_scanned_to_it),
        cmocka_unit_test(a_dot_is_the_value_itself),
        cmocka_unit_test(a_broken_pretty_record_is_one_error_and_gives_no_inner_object),
        cmocka_unit_test(a_cut_array_gives_its_whole_elements_and_one_error),
        cmocka_unit_test(an_array_may_be_longer_than_a_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
