#include "reading_checks.h"

#include "key/normal.h"
#include "key/text.h"

#define RAW ((struct reader_options){.raw = true})
#define NUL_ENDED ((struct reader_options){.null_terminated = true})

TEST(every_line_end_ends_a_line) {
    check(PLAIN, "a\nb\r\nc\rd", EXPECT(.keys = "a|b|c|d|", .texts = "a|b|c|d|"));
    check(PLAIN, "a\r\n\r\nb\r\r\nc\n\r", EXPECT(.keys = "a|b|c|", .blank_count = 3));
    check(PLAIN, "", EXPECT(.keys = ""));
}

TEST(blanks_and_boms_are_not_part_of_a_line) {
    check(PLAIN, "a\r\na \n\ta\n\f a\v\na", EXPECT(.keys = "a|a|a|a|a|", .texts = "a|a|a|a|a|"));
    check(PLAIN, UTF8_BOM "a\n\na", EXPECT(.keys = "a|a|", .blank_count = 1));
    check(PLAIN, "a\n" UTF8_BOM UTF8_BOM " b c\n" UTF8_BOM "\n \t\n",
          EXPECT(.keys = "a|b c|", .blank_count = 2));
}

TEST(other_bytes_stay_intact) {
    check(PLAIN, "/\xc2x\n/x\n/\xd7\xa9\xd7\xa0\n\xef\xbb\n\x85\xa0\n",
          EXPECT(.keys = "/\xc2x|/x|/\xd7\xa9\xd7\xa0|\xef\xbb|\x85\xa0|"));
    check(PLAIN, "\x1f\x8b", EXPECT(.keys = "\x1f\x8b|"));
    check(PLAIN, "\xff", EXPECT(.keys = "\xff|"));
}

#define NUL_IN(line)                                                                               \
    AT line ": the line holds a NUL byte, as does UTF-16 without a BOM, a list for -z, or a "      \
            "binary or damaged file|"

TEST(a_line_with_a_nul_is_an_error_unless_bytes_are_exact) {
    check_bytes(PLAIN, BYTES("a\0b\0c\0"), EXPECT(.reports = NUL_IN("1")));
    check_bytes(PLAIN, BYTES("a\n\xff\xfex\0\n\0y\0\nb"),
                EXPECT(.keys = "a|b|", .reports = NUL_IN("2") NUL_IN("3")));
    check_bytes(KEYED(.source = KEY_FIELD, .selectors = {"1"}), BYTES("a \0\nb"),
                EXPECT(.keys = "b|", .reports = NUL_IN("1")));
    check_bytes(KEYED(.source = KEY_JSON, .selectors = {"u"}), BYTES("{\0\"\0u\0\n{\"u\":1}"),
                EXPECT(.keys = "1|", .reports = NUL_IN("1")));
    struct reading reading;
    read_input(&reading, RAW, BYTES("a\0b\n\0\n"), 1);
    assert_span(buffer_span(&reading.keys), BYTES("a\0b|\0|"));
    reading_free(&reading);
}

TEST(lines_of_every_length_cross_every_boundary) {
    static const char *const ends[] = {"\n", "\r\n", "\r"};
    struct buffer input = {0};
    struct buffer keys = {0};
    uint64_t seed = 1;
    for (size_t i = 0; i < 9000; i++) {
        size_t size = i == 1 ? 70000 : i == 2000 ? 600000 : random_below(&seed, 140);
        append_repeated(&input, "x", size);
        append_repeated(&keys, "x", size);
        buffer_printf(&input, "%zu%s", i, RANDOM_ITEM(&seed, ends));
        buffer_printf(&keys, "%zu|", i);
    }
    check(PLAIN, input.data, EXPECT(.keys = keys.data));
    buffer_free(&input);
    buffer_free(&keys);
}

TEST(a_file_ends_its_last_line) {
    check_files(PLAIN, "a\nb", "c\n", EXPECT(.keys = "a|b|c|"));
    check_files(PLAIN, "a\r", "\nb", EXPECT(.keys = "a|b|", .blank_count = 1));
}

TEST(a_file_that_cannot_be_read_is_one_error) {
    struct scratch_file file = make_file(span_of("a\n"));
    const char *paths[] = {"/dev/null/missing", "/", file.path};
    check_run(
        (struct reader_options){.paths = paths, .path_count = 3},
        EXPECT(.keys = "a|", .reports = "/dev/null/missing: Not a directory|/: Is a directory|"));
}

TEST(raw_lines_are_exact) {
    check(RAW, UTF8_BOM " a\r\n\n \nb\rc",
          EXPECT(.keys = UTF8_BOM " a\r| |b\rc|", .blank_count = 1));
    check(RAW, "\xff\xfexy\n", EXPECT(.keys = "\xff\xfexy|"));
    check(RAW, "%PDF-1.7\n", EXPECT(.keys = "%PDF-1.7|"));
}

TEST(nul_ended_records_are_exact) {
    check_bytes(NUL_ENDED, BYTES(" a \0b\nc\r\0\0" UTF8_BOM "d"),
                EXPECT(.keys = " a |b\nc\r|" UTF8_BOM "d|", .blank_count = 1));
    check_bytes(NUL_ENDED, BYTES("a\0b\0c\0d\0e\0f\0g\0"), EXPECT(.keys = "a|b|c|d|e|f|g|"));
}

TEST(utf16_and_utf32_become_utf8) {
    struct expected twin = {.keys = "a|\xc3\xa9\xf0\x9f\x98\x80|"};
    check_bytes(PLAIN, BYTES("\xff\xfe\x61\0\r\0\n\0\xe9\0\x3d\xd8\0\xde\r\0\n\0"), twin);
    check_bytes(PLAIN, BYTES("\xfe\xff\0a\0\n\xfe\xff\0\xe9\xd8\x3d\xde\0"), twin);
    check_bytes(PLAIN, BYTES("\xff\xfe\0\0a\0\0\0\n\0\0\0\xe9\0\0\0\0\xf6\1\0"), twin);
}

TEST(broken_utf16_loses_no_whole_line) {
    check_bytes(PLAIN, BYTES("\xff\xfe\0\xd8x\0\n\0y\0"),
                EXPECT(.keys = "y|", .reports = NUL_IN("1")));
    check_bytes(
        PLAIN, BYTES("\xff\xfex\0\n\0y\0z"),
        EXPECT(.keys = "x|", .reports = AT " the UTF-16 text is cut off inside a character|"));
}

TEST(long_utf16_outgrows_its_bytes) {
    struct buffer input = {0};
    struct buffer keys = {0};
    append_repeated(&input, "\xff\xfe", 1);
    append_repeated(&input, "\x0a\x4e", 200000);
    append_repeated(&keys, "\xe4\xb8\x8a", 200000);
    buffer_printf(&keys, "|");
    check_bytes(PLAIN, buffer_span(&input), EXPECT(.keys = keys.data));
    buffer_free(&input);
    buffer_free(&keys);
}

TEST(a_short_first_line_is_never_held_back) {
    // The last few start as a magic number or a BOM does.
    static const char *const lines[] = {"a\n",  "a\r",    "(\n",    "P\n",
                                        "P*\r", "\x1f\n", "\xff\n", "\xfe\r"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        check_live(PLAIN, lines[i], 1);
        assert_false(fcntl(STDIN_FILENO, F_GETFL) & O_NONBLOCK);
    }
}

TEST(arguments_are_read_as_lines) {
    const char *literals[] = {" a\r", "", "\xef\xbb\xbfHTTP://B", "c\nd", "\x1f\x8b\x08"};
    struct reader_options options = {.literals = literals, .literal_count = COUNT_OF(literals)};
    options.key.normal_form = NORMAL_DEFAULT;
    check_run(options, EXPECT(.keys = "a|http://b/|c|d|\x1f\x8b\x08|",
                              .texts = "a|HTTP://B|c|d|\x1f\x8b\x08|", .blank_count = 1));
}

TEST(progress_covers_all_regular_files) {
    struct scratch_file files[] = {make_file(span_of("a\n")), make_file(span_of("b\nc\nd\n"))};
    const char *paths[] = {files[0].path, files[1].path};
    struct reading reading;
    read_named(&reading, (struct reader_options){.paths = paths, .path_count = 2});
    assert_text(&reading.shares, "0.25|1.00|");
    reading_free(&reading);
    read_input(&reading, PLAIN, span_of("a\n"), 2);
    assert_text(&reading.shares, "-1.00|");
    reading_free(&reading);
}

static void check_sites(struct reader_options options, const char *input, const char *texts) {
    struct site_choice sites = {0};
    struct error error;
    assert_true(site_choice_add_name(&sites, SITES_SKIPPED, span_of("b.test"), &error));
    site_choice_seal(&sites);
    options.sites = &sites;
    for (size_t piece_size = 0; piece_size < 3; piece_size++) {
        struct reading reading;
        read_input(&reading, options, span_of(input), piece_size);
        assert_text(&reading.texts, texts);
        assert_int_equal(reading.skipped_count, 2);
        reading_free(&reading);
    }
    site_choice_free(&sites);
}

TEST(records_of_other_sites_are_counted_and_left_out) {
    check_sites(PLAIN, "b.test/1\n\nhttp://a.test\nhttp://www.b.test\nx\n", "http://a.test|x|");
    check_sites(KEYED(.source = KEY_JSON, .selectors = {"u"}),
                "{\"u\":\"http:\\/\\/b.test\"}\n{}\n{\"u\":\"a.test\"}\n{\"u\":\"b.test\"}",
                "{\"u\":\"a.test\"}|");
    check_sites(KEYED(.source = KEY_SITEMAP),
                "http://b.test/\n<rss><link>http://b.test</link><item><link>/1</link></item>"
                "<item><link>http://a.test</link></item></rss>",
                "http://a.test|");
}

// From a file, which shows its start all at once. Every line must be read as usual.
static void check_hint(struct reader_options options, const char *input, uint64_t line_count,
                       const char *hint) {
    struct reading reading;
    read_input(&reading, options, span_of(input), 0);
    assert_text(&reading.hints, hint);
    assert_int_equal(reading.record_count, line_count);
    reading_free(&reading);
}

#define LOOKS_LIKE(what)                                                                           \
    AT " this looks like " what ", and whole lines are compared; extract its URLs first|"

TEST(a_document_read_as_lines_gets_a_hint) {
    check_hint(PLAIN, "<!DOCTYPE NETSCAPE-Bookmark-file-1>\n<DL><p>\n", 2, LOOKS_LIKE("HTML"));
    check_hint(PLAIN, "\xef\xbb\xbf\r\n<!-- saved -->\r\n<HTML>", 2, LOOKS_LIKE("HTML"));
    check_hint(PLAIN, "<DL>\n<DT><A HREF=\"https://a/\">a</A>\n", 2, LOOKS_LIKE("HTML"));
    check_hint(PLAIN, "<?xml version='1.0'?>\n<opml version='2.0'>", 2, LOOKS_LIKE("OPML"));
    check_hint(PLAIN, "<?xml version='1.0'?>\n<xbel>", 2, LOOKS_LIKE("XML"));
    check_hint(PLAIN, "WARC/1.1\r\nWARC-Type: warcinfo\r\n", 2, LOOKS_LIKE("a WARC file"));
    check_hint(PLAIN, "{\n \"log\": {\n  \"pages\": [{\"startedDateTime\": \"2026\"", 3,
               LOOKS_LIKE("a HAR file"));
    check_hint(PLAIN, "{\"roots\": {\"bookmark_bar\": {}}}", 1, LOOKS_LIKE("JSON bookmarks"));
    const char *json =
        AT " this looks like JSON, and whole lines are compared; --json PATH compares one value|";
    check_hint(PLAIN, "{\"url\": \"https://a/\"}\n", 1, json);
    check_hint(PLAIN, "[\n  {\n    \"url\": 1", 3, json);
    check_hint(
        PLAIN, "[\"https://a/\"]", 1,
        AT " this looks like JSON, and whole lines are compared; --json . compares each string|");
}

TEST(lists_and_chosen_fields_get_no_such_hint) {
    check_hint(PLAIN, "<https://a/html>\n<https://a/opml>\n", 2, NULL);
    check_hint(PLAIN, "[url] \"a\": b\n{x}\n", 2, NULL);
    check_hint(PLAIN, "https://a/\n<html>\n", 2, NULL);
    check_hint(KEYED(.source = KEY_FIELD, .selectors = {"-1"}), "WARC/1.1\nWARC-Type: x\n", 2,
               NULL);
}

TEST(bytes_appended_to_utf16_are_an_error) {
    struct expected expected = {
        .keys = "x|", .reports = AT " 8-bit text follows the UTF-16 text; the rest is not read|"};
    check_bytes(PLAIN, BYTES("\xff\xfex\0\n\0https://a.example/1\n"), expected);
    check_bytes(PLAIN, BYTES("\xfe\xff\0x\0\nb.example\n"), expected);
    struct reading reading;
    read_input(&reading, PLAIN, BYTES("\xff\xfex\0\n\0http://a/\ny\0\n\0"), 0);
    assert_reading(&reading, expected);
    // These Chinese and Gujarati words end in the byte of a line feed.
    check_bytes(PLAIN, BYTES("\xfe\xff\x6d\x77\x4e\x0a"), EXPECT(.keys = "\u6d77\u4e0a|"));
    check_bytes(PLAIN, BYTES("\xff\xfe\x97\x0a\x97\x0a\x97\x0a\x97\x0a"),
                EXPECT(.keys = "\u0a97\u0a97\u0a97\u0a97|"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_line_end_ends_a_line),
        cmocka_unit_test(blanks_and_boms_are_not_part_of_a_line),
        cmocka_unit_test(other_bytes_stay_intact),
        cmocka_unit_test(a_line_with_a_nul_is_an_error_unless_bytes_are_exact),
        cmocka_unit_test(lines_of_every_length_cross_every_boundary),
        cmocka_unit_test(a_file_ends_its_last_line),
        cmocka_unit_test(a_file_that_cannot_be_read_is_one_error),
        cmocka_unit_test(raw_lines_are_exact),
        cmocka_unit_test(nul_ended_records_are_exact),
        cmocka_unit_test(utf16_and_utf32_become_utf8),
        cmocka_unit_test(broken_utf16_loses_no_whole_line),
        cmocka_unit_test(long_utf16_outgrows_its_bytes),
        cmocka_unit_test(a_short_first_line_is_never_held_back),
        cmocka_unit_test(arguments_are_read_as_lines),
        cmocka_unit_test(progress_covers_all_regular_files),
        cmocka_unit_test(records_of_other_sites_are_counted_and_left_out),
        cmocka_unit_test(a_document_read_as_lines_gets_a_hint),
        cmocka_unit_test(lists_and_chosen_fields_get_no_such_hint),
        cmocka_unit_test(bytes_appended_to_utf16_are_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
