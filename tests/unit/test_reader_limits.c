// Records that are too long, the memory that long ones take, and --rejects.
#include "reading_checks.h"

#include "key/normal.h"

#include <fcntl.h>

#define SECOND_FIELD KEYED(.source = KEY_FIELD, .selectors = {"2"})
#define TOO_LONG ": the record is longer than 32 MiB|"

static void read_around(struct reading *reading, struct reader_options options, const char *before,
                        size_t filler_size, const char *after) {
    struct buffer input = {0};
    buffer_printf(&input, "%s", before);
    append_repeated(&input, "x", filler_size);
    buffer_printf(&input, "%s", after);
    read_input(reading, options, buffer_span(&input), 0);
    buffer_free(&input);
}

TEST(ordinary_input_announces_no_memory) {
    struct reading reading;
    read_around(&reading, SECOND_FIELD, "1 http://a/", 70000, "\nb\n");
    assert_int_equal(reading.held, 0);
    reading_free(&reading);
}

TEST(the_longest_record_fits_in_bounded_memory) {
    struct reader_options options =
        KEYED(.source = KEY_JSON, .selectors = {"u"}, .normal_form = NORMAL_DEFAULT);
    size_t syntax_size = strlen("{\"u\":\"\\/\"}");
    struct reading reading;
    read_around(&reading, options, "\r\n{\"u\":\"\\/", RECORD_MAX_SIZE - syntax_size, "\"}\r\n");
    assert_text(&reading.reports, NULL);
    assert_int_equal(reading.texts.size, RECORD_MAX_SIZE + 1);
    assert_int_equal(reading.keys.size, RECORD_MAX_SIZE - syntax_size + 2);
    assert_in_range(reading.held, 64 * MIB, 80 * MIB);
    reading_free(&reading);
}

TEST(one_byte_more_is_an_error) {
    struct reading reading;
    read_around(&reading, PLAIN, "a\n", RECORD_MAX_SIZE + 1, "");
    assert_in_range(reading.held, 32 * MIB, 34 * MIB);
    assert_reading(&reading, EXPECT(.keys = "a|", .reports = AT "2" TOO_LONG));
}

TEST(memory_for_one_file_is_not_added_to_that_for_the_next) {
    struct buffer line = {0};
    append_repeated(&line, "x", 20 * MIB);
    struct scratch_file files[] = {make_file(buffer_span(&line)),
                                   make_file(BYTES("\x28\xb5\x2f\xfd\0\x88\x11\0\0a\n"))};
    const char *paths[] = {files[0].path, files[1].path}; // the second has a window of 128 MiB
    struct reading reading;
    read_named(&reading, (struct reader_options){.paths = paths, .path_count = 2});
    assert_int_equal(reading.record_count, 2);
    assert_in_range(reading.held, 128 * MIB, 131 * MIB);
    reading_free(&reading);
    buffer_free(&line);
    close(files[0].fd);
    close(files[1].fd);
}

TEST(a_long_record_goes_whole_to_the_rejects) {
    struct scratch_file rejects = make_file(span_of(""));
    struct reader_options options = SECOND_FIELD;
    options.rejects_path = rejects.path;
    options.rejects_fd = open(rejects.path, O_WRONLY | O_APPEND);
    struct reading reading;
    read_around(&reading, options, "1 a\n", 33 * MIB, "y\r\n3 b\nz\n");
    assert_reading(&reading,
                   EXPECT(.keys = "a|b|", .reports = AT "2" TOO_LONG AT "4: no field 2|"));

    struct buffer expected = {0};
    append_repeated(&expected, "x", 33 * MIB);
    buffer_printf(&expected, "y\nz\n");
    assert_file(&rejects, buffer_span(&expected));
    buffer_free(&expected);
    close(rejects.fd);
}

TEST(an_open_quote_is_given_up_at_the_size_limit) {
    struct reading reading;
    read_around(&reading, KEYED(.source = KEY_COLUMN, .selectors = {"u"}), "u\n\"a\nb\n",
                RECORD_MAX_SIZE + 1, "\nc\n");
    assert_reading(&reading, EXPECT(.keys = "b|c|", .header = "u",
                                    .reports = AT "2: a quote is never closed|" AT "4" TOO_LONG));
}

TEST(a_long_record_ends_the_search_for_a_header) {
    struct reading reading;
    read_around(&reading, KEYED(.source = KEY_COLUMN, .selectors = {"1"}), "a\n",
                RECORD_MAX_SIZE + 1, "\nc\n");
    assert_reading(&reading, EXPECT(.keys = "a|c|", .reports = AT "2" TOO_LONG));
}

TEST(rejects_are_appended_as_they_came) {
    struct scratch_file rejects = make_file(span_of("old\n"));
    struct reader_options options = SECOND_FIELD;
    options.rejects_path = rejects.path;
    options.rejects_fd = open(rejects.path, O_WRONLY | O_APPEND);
    struct reading reading;
    read_input(&reading, options, span_of(" a \r\n\n1 b\nc"), 1);
    reading_free(&reading);
    options.null_terminated = true;
    read_input(&reading, options, BYTES("d\0"), 1);
    reading_free(&reading);
    assert_file(&rejects, BYTES("old\n a \nc\nd\0"));
}

TEST(a_broken_pretty_record_goes_whole_to_the_rejects) {
    struct scratch_file rejects = make_file(span_of(""));
    struct reader_options options = KEYED(.source = KEY_JSON, .selectors = {"u"});
    options.rejects_path = rejects.path;
    options.rejects_fd = open(rejects.path, O_WRONLY | O_APPEND);
    struct reading reading;
    read_input(&reading, options, span_of("{\r\n x\r\n y\r\n}\r\n{\n \"v\": 1\n}\n{\"u\":1}"), 1);
    assert_text(&reading.keys, "1|");
    reading_free(&reading);
    assert_file(&rejects, BYTES("{\n x\n y\n}\n{\"v\":1}\n"));
}

TEST(unwritable_rejects_stop_the_run) {
    struct reader_options options = SECOND_FIELD;
    options.rejects_path = "/dev/full";
    options.rejects_fd = open("/dev/full", O_WRONLY);
    struct reading reading;
    read_input(&reading, options, span_of("a\n1 b\n"), 1);
    assert_false(reading.is_good);
    assert_int_equal(reading.record_count, 0);
    assert_string_equal(reading.failure.message,
                        "cannot write the rejects file /dev/full: No space left on device");
    reading_free(&reading);
}

TEST(a_long_header_works_or_names_the_limit) {
    struct reader_options options = KEYED(.source = KEY_COLUMN, .selectors = {"u"});
    struct reading reading;
    read_around(&reading, options, "", 1100000, ",u\n1,a\n");
    assert_text(&reading.keys, "a|");
    assert_int_equal(reading.header.size, 1100002);
    reading_free(&reading);
    read_around(&reading, options, "u,", 2 * MIB, "\na,1\n");
    assert_reading(&reading, EXPECT(.reports = AT " the header is longer than 2 MiB|"));
}

TEST(a_long_element_costs_only_itself) {
    struct reading reading;
    read_around(&reading, KEYED(.source = KEY_JSON, .selectors = {"u"}), "[\n {\n  \"u\": \"",
                RECORD_MAX_SIZE, "\"\n },\n {\"u\": 1}\n]");
    assert_reading(&reading, EXPECT(.keys = "1|", .reports = AT "2" TOO_LONG));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_input_announces_no_memory),
        cmocka_unit_test(the_longest_record_fits_in_bounded_memory),
        cmocka_unit_test(one_byte_more_is_an_error),
        cmocka_unit_test(memory_for_one_file_is_not_added_to_that_for_the_next),
        cmocka_unit_test(a_long_record_goes_whole_to_the_rejects),
        cmocka_unit_test(an_open_quote_is_given_up_at_the_size_limit),
        cmocka_unit_test(a_long_record_ends_the_search_for_a_header),
        cmocka_unit_test(rejects_are_appended_as_they_came),
        cmocka_unit_test(a_broken_pretty_record_goes_whole_to_the_rejects),
        cmocka_unit_test(unwritable_rejects_stop_the_run),
        cmocka_unit_test(a_long_header_works_or_names_the_limit),
        cmocka_unit_test(a_long_element_costs_only_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
