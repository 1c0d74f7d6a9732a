#include "reading_checks.h"

#include "key/text.h"

#define COLUMN(which) KEYED(.source = KEY_COLUMN, .selectors = {(which)})
#define UNCLOSED ": a quote is never closed|"

TEST(quotes_protect_delimiters_and_line_breaks) {
    check(COLUMN("url"), "note,url\r\n\"a,\r\n\r\n\"\"b\"\"\",\"x,1\"\r\n5\" nail, \"y\"\"2\" \r\n",
          EXPECT(.keys = "x,1|y\"2|", .header = "note,url",
                 .texts = "\"a,\r\n\r\n\"\"b\"\"\",\"x,1\"|5\" nail, \"y\"\"2\"|"));
    check(COLUMN("url"), "\"a\nb\",url\n1,\" x\n\"\n2,\"y\"z",
          EXPECT(.keys = "x|yz|", .header = "\"a\nb\",url"));
}

TEST(the_header_shows_the_delimiter) {
    check(COLUMN("url"), "a, b, c;url\n1,5;x,y\n", EXPECT(.keys = "x,y|", .header = "a, b, c;url"));
    check(COLUMN("url"), "a\turl\tb\n\tx;y\t\n",
          EXPECT(.keys = "x;y|", .texts = "\tx;y\t|", .header = "a\turl\tb"));
    check(COLUMN("url"), "url\nx,y;z\n\"a,b\"\n", EXPECT(.keys = "x,y;z|a,b|", .header = "url"));
    check(COLUMN("url"), "a,url\t\n1,x\t\n", EXPECT(.keys = "x|", .header = "a,url"));
}

TEST(the_delimiter_can_be_given) {
    check(KEYED(.source = KEY_COLUMN, .selectors = {"b,c"}, .delimiter = ':'), "a:b,c\n1:x,y\n",
          EXPECT(.keys = "x,y|", .header = "a:b,c"));
    check(COLUMN("url"), UTF8_BOM "sep=!\r\na!url\r\n1!x,y\r\n",
          EXPECT(.keys = "x,y|", .header = "a!url"));
    check(COLUMN("1"), "\"sep=;\"\nx.org/a,b,c;1\n", EXPECT(.keys = "x.org/a,b,c|"));
}

TEST(names_match_whatever_their_case_and_blanks) {
    check(COLUMN("Address"), UTF8_BOM "\" ADDRESS \",n\nx,1\n",
          EXPECT(.keys = "x|", .header = "\" ADDRESS \",n"));
    check(COLUMN("url"), "URL,url,url\na,b,c\n", EXPECT(.keys = "b|", .header = "URL,url,url"));
}

TEST(titles_above_the_header_are_passed_over) {
    const char *input = "\"Crawl, all\"\nMade by us;;\n\n;;\nn;url;x\n1;http://a/;2\n";
    struct expected expected = {.keys = "http://a/|", .header = "n;url;x"};
    check(COLUMN("url"), input, expected);
    check(COLUMN("2"), input, expected);
    check(COLUMN("url"), "Site;http://a/\nn;url;x\n1;http://a/;2\n", expected);
    check(COLUMN("1"), "Crawl report\n\nurl,n\nhttp://a/,1\n",
          EXPECT(.keys = "http://a/|", .header = "url,n"));
}

TEST(empty_rows_are_blank) {
    check(COLUMN("b"), "a,b\n,\n\n\"\", \" \",,\n1,x\n",
          EXPECT(.keys = "x|", .header = "a,b", .blank_count = 3));
    check(COLUMN("b"), "\n,,\n", EXPECT(.blank_count = 2));
    check(COLUMN("b"), "a,b\n", EXPECT(.keys = ""));
}

TEST(a_row_without_a_value_is_an_error) {
    check(COLUMN("b"), "a,b\n\"1\n\",\n2\n3,x,more\n",
          EXPECT(.keys = "x|", .header = "a,b",
                 .reports = AT "2: column \"b\" is empty|" //
                 AT "4: the row ends before column \"b\"|"));
}

TEST(an_unknown_column_names_the_others) {
    struct expected expected = {.reports =
                                    AT " no column \"link\"; the columns are \"url\", \"n\"|"};
    check(COLUMN("link"), "url;\"n\"\nhttp://a/;1\n", expected);
    check(COLUMN("link"), "Title\nurl,n\nhttp://a/,1,2\nhttp://b/,link\nhttp://c/,3\n", expected);
}

TEST(data_above_the_header_is_an_error) {
    check(COLUMN("url"), "http://a/,1\nurl,n\nhttp://b/,2\n",
          EXPECT(.keys = "http://b/|", .header = "url,n",
                 .reports = AT "2: the URLs above this header were skipped; move it to the top|"));
}

TEST(each_file_has_its_own_header) {
    check_files(COLUMN("url"), "url,n\na,1", "N;URL\n2;b\n",
                EXPECT(.keys = "a|b|", .header = "url,n"));
    check_files(COLUMN("url"), "url,n\n", "N;URL\n2;b\n", EXPECT(.keys = "b|", .header = "N;URL"));
    check(COLUMN("url"), "url,n\na,1\n" UTF8_BOM "url,n\r\nb,2\n",
          EXPECT(.keys = "a|b|", .header = "url,n"));
}

TEST(a_numbered_column_has_a_header_only_above_urls) {
    check(COLUMN("2"), "n,url\n1,http://a/\n", EXPECT(.keys = "http://a/|", .header = "n,url"));
    check(COLUMN("1"), "url;n\nhttp://a/b,c,d;1\n",
          EXPECT(.keys = "http://a/b,c,d|", .header = "url;n"));
    check(COLUMN("1"), "url\nhttp://a/b,c\n", EXPECT(.keys = "http://a/b,c|", .header = "url"));
    check(COLUMN("2"), "n,url\n1,\n2,/b\n",
          EXPECT(.keys = "/b|", .header = "n,url", .reports = AT "2: column \"2\" is empty|"));
}

TEST(a_file_without_a_header_keeps_its_first_row) {
    check(COLUMN("2"), "1,http://a/\n2,http://b/\n", EXPECT(.keys = "http://a/|http://b/|"));
    check(COLUMN("1"), "a.org\t1,2,3\nb.org\t4\n", EXPECT(.keys = "a.org|b.org|"));
    check(COLUMN("1"), "\na,x\nb,y\nc.org,z\n", EXPECT(.keys = "a|b|c.org|", .blank_count = 1));
    check(COLUMN("1"), "a\nb", EXPECT(.keys = "a|b|"));
    check(COLUMN("3"), "http://a/,1\n",
          EXPECT(.reports = AT "1: the row ends before column \"3\"|"));
}

TEST(an_unclosed_quote_costs_one_line) {
    check(COLUMN("u"), "u,n\n\"a,1\nb,2\nc,3",
          EXPECT(.keys = "b|c|", .header = "u,n", .reports = AT "2" UNCLOSED));
    check(COLUMN("u"), "u,n\r\na,\"1\r\nb,2\r\nc,\"3\r\n4\"\r\nd,\"",
          EXPECT(.keys = "b|c|", .header = "u,n", .reports = AT "2" UNCLOSED AT "6" UNCLOSED));
}

TEST(many_unclosed_quotes_take_linear_time) {
    struct buffer input = {0};
    buffer_printf(&input, "u,n\n");
    append_repeated(&input, "a\",\"b\n", 100000);
    struct reading reading;
    read_input(&reading, COLUMN("u"), buffer_span(&input), 0);
    assert_int_equal(reading.error_count, 100000);
    reading_free(&reading);
    buffer_free(&input);
}

TEST(a_row_is_given_as_soon_as_it_ends) {
    static const char *const selectors[] = {"url", "1"};
    for (size_t i = 0; i < COUNT_OF(selectors); i++) {
        struct reading reading;
        reading_start_on_pipe(&reading, COLUMN(selectors[i]));
        reading_feed(&reading, span_of("url,n\r/a,\"1\r2\"\r"), 1);
        assert_text(&reading.keys, "/a|");
        assert_span(buffer_span(&reading.header), span_of("url,n"));
        reading_finish(&reading);
        reading_free(&reading);
    }
}

TEST(a_nul_always_ends_a_row) {
    struct reader_options options = COLUMN("u");
    options.null_terminated = true;
    check_bytes(options, BYTES("n,u\0x\ny,a\0\"z\0\",b\0"),
                EXPECT(.keys = "a|", .header = "n,u", .reports = AT "3" UNCLOSED AT "4" UNCLOSED));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quotes_protect_delimiters_and_line_breaks),
        cmocka_unit_test(the_header_shows_the_delimiter),
        cmocka_unit_test(the_delimiter_can_be_given),
        cmocka_unit_test(names_match_whatever_their_case_and_blanks),
        cmocka_unit_test(titles_above_the_header_are_passed_over),
        cmocka_unit_test(empty_rows_are_blank),
        cmocka_unit_test(a_row_without_a_value_is_an_error),
        cmocka_unit_test(an_unknown_column_names_the_others),
        cmocka_unit_test(data_above_the_header_is_an_error),
        cmocka_unit_test(each_file_has_its_own_header),
        cmocka_unit_test(a_numbered_column_has_a_header_only_above_urls),
        cmocka_unit_test(a_file_without_a_header_keeps_its_first_row),
        cmocka_unit_test(an_unclosed_quote_costs_one_line),
        cmocka_unit_test(many_unclosed_quotes_take_linear_time),
        cmocka_unit_test(a_row_is_given_as_soon_as_it_ends),
        cmocka_unit_test(a_nul_always_ends_a_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
