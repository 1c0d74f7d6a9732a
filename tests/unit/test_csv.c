#include "reading_checks.h"

#include "key/text.h"

#define COLUMN(which) KEYED(.source = KEY_COLUMN, .selectors = {(which)})
#define UNCLOSED ": a quote is never closed|"

TEST(quotes_protect_delimiters_and_line_breaks) {
    check(COLUMN("url"), "note,url\r\n\"a,\r\n\r\n\"\"b\"\"\",\"x,1\"\r\n5\" nail, \"y\"\"2\" \r\n",
          EXPECT(.keys = "x,1|y\"2|", .header = "note,url",
                 .texts = "\"a,\r\n\r\n\"\"b\"\"\",\"x,1\"|5\" nail, \"y\"\"2\"|"));
    check(COLUMN("url"), "\"a\nb\",url\n1,\" x\n\"\n2,\"y\"z",
          EXPECT(.keys = "x|", .header = "\"a\nb\",url",
                 .reports = AT "5: column \"url\" goes on after its closing quote|"));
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
    check(COLUMN("b"), "a,b\n\"1\n\",\n2\n3,x\n",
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
    check(COLUMN("url"), "1,http://a/\nurl,n\n",
          EXPECT(.reports = AT "2: the URLs above this header were skipped; move it to the top|"));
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
    check_live(COLUMN("url"), "url,n\r/a,\"1\r2\"\r", 1);
    check_live(COLUMN("1"), "url,n\r/a,\"1\r2\"\r", 1);
    check_live(COLUMN("1"), "http://a,1\n", 1);
}

TEST(a_nul_always_ends_a_row) {
    struct reader_options options = COLUMN("u");
    options.null_terminated = true;
    check_bytes(options, BYTES("n,u\0x\ny,a\0\"z\0\",b\0"),
                EXPECT(.keys = "a|", .header = "n,u", .reports = AT "3" UNCLOSED AT "4" UNCLOSED));
}

#define A "https://a.example/"
#define SURPLUS(line, count, width)                                                                \
    AT line ": the row has " count " cells, not " width                                            \
            ", so column \"url\" may be cut or out of place|"
#define MISFIT(line) AT line ": column \"url\" holds no URL, and the row does not fit the others|"
#define SHIFTED(line) AT line ": the row lacks a cell, and has a URL before column \"url\"|"

// As under -o, so that no header is expected.
static struct reader_options only_url(const char *selector, char delimiter) {
    struct reader_options options =
        KEYED(.source = KEY_COLUMN, .selectors = {selector}, .delimiter = delimiter);
    options.text = TEXT_URL;
    return options;
}

static void check_urls(const char *input, const char *urls, const char *reports) {
    check(only_url("url", 0), input, EXPECT(.keys = urls, .reports = reports));
}

TEST(a_stray_separator_that_may_touch_the_url_is_an_error) {
    check_urls("time,url,visits\n10:01," A "@48.1,11.5,1\n10:02," A "@48.1,16.3,2\n", NULL,
               SURPLUS("2", "4", "3") SURPLUS("3", "4", "3"));
    check_urls("id,title,url\n1,Chess Club, The," A "chess\n2,Go," A "go\n", A "go|",
               SURPLUS("2", "4", "3"));
    check_urls("url,title\n" A "@48.1,11.5,Munich\n", NULL, SURPLUS("2", "3", "2"));
    check_urls("url, title\n" A "@48.1,11.5, Munich\n", NULL, SURPLUS("2", "3", "2"));
    check_urls("title,url\n\"On \\\"Dune\\\", a review\",\"" A "1\"\n", NULL,
               SURPLUS("2", "3", "2"));
    check_urls("title\turl\na\tb\t" A "1\n", NULL, SURPLUS("2", "3", "2"));
    check_urls("url,n\n" A "@48.1,11.5,\n" A "2,1\n" A "3,\n", A "2|" A "3|",
               SURPLUS("2", "3", "2"));
}

TEST(other_stray_separators_do_no_harm) {
    check_urls("url,title\n" A "chess,Chess Club, The\n\"" A "a,b\",1,2\n", A "chess|" A "a,b|",
               NULL);
    check_urls("id, url, title\n1, " A "chess, Chess Club, The\n", A "chess|", NULL);
    check_urls("id\turl\ttitle\n1\t" A "1\ta\tb\n", A "1|", NULL);
    check_urls("url,n\n" A "3,,,\n" A "4\n", A "3|" A "4|", NULL);
}

TEST(a_row_that_lacks_a_cell_gives_nothing_in_place_of_its_url) {
    check_urls("id,title,url,note\n1,Chess, The," A "1\n2,Go," A "2,x\n3," A "3,x\n4,y,/4\n",
               A "2|/4|", MISFIT("2") SHIFTED("4"));
    check_urls("url,title\n" A "1,\"a\nb, c\nthe \"d\"\n" A "2,e\n", A "2|",
               AT "2" UNCLOSED MISFIT("3") MISFIT("4"));
}

TEST(row_names_are_no_urls) {
    check_urls("\"url\"\t\"n\"\n\"1\"\t\"" A "1\"\t5\n", NULL, SURPLUS("2", "3", "2"));
    check_urls("\"from\",\"url\"\n\"1\",\"" A "0\",\"" A "1\"\n", NULL, SURPLUS("2", "3", "2"));
    check(only_url("url", ' '), "\"url\" \"n\"\n\"1\" \"" A "1\" 5\n",
          EXPECT(.reports = SURPLUS("2", "3", "2")));
}

TEST(two_stray_quotes_hide_no_row) {
    check_urls("title\turl\n\"Dune\t" A "1\nGo\t" A "2\nTV 27\"\t" A "3\n", A "2|" A "3|",
               AT "2" UNCLOSED);
    check_urls("url,title\n" A "1,\"Dune\ntext\n" A "2,TV 27\"\n" A "3,x\n", A "3|",
               AT "2: a quoted cell runs over lines that look like rows|");
    check_urls("url,title\n" A "1,\"Dune\n" A "2,Go\n,TV 27\"\n" A "3,x\n", A "3|",
               AT "2: a quoted cell runs over lines that look like rows|");
    check_urls("url,text\n" A "1,\"see\n" A "x, and\n" A "y\"\n", A "1|", NULL);
    check_urls("url,images,a,b\n" A "1,\"" A "w,h\n" A "x,y\",1,2\n", A "1|", NULL);
    check_urls("url,n,text\n" A "1,5,\"see\n" A "x, and more\"\n", A "1|", NULL);
    check_urls("url,text,n\n" A "1,\"see\n" A "x\",\"a, b\"\n", A "1|", NULL);
    check_urls("url,n\n\"" A "1,1\n" A "2\",2\n", A "2\"|", AT "2" UNCLOSED);
    check_urls("url,address\na.example,\"Acme\nInc., Bonn\"\n", "a.example|", NULL);
    check(only_url("1", 0), A "1,\"" A "x\n" A "y\",5\n", EXPECT(.keys = A "1|"));
}

TEST(without_a_header_no_delimiter_is_taken_from_inside_a_url) {
    struct reader_options first = only_url("1", 0);
    check(first, A "p;id=1;x=1,ok\n" A "p;id=2;x=1,ok\n",
          EXPECT(.keys = A "p;id=1;x=1|" A "p;id=2;x=1|"));
    check(first, A "p;id=1\n" A "p;id=2\n", EXPECT(.keys = A "p;id=1|" A "p;id=2|"));
    check(first, A "1;Chess, Go, and more\n", EXPECT(.keys = A "1|"));
    check(only_url("2", 0), "1,5;" A "a,b,c\n", EXPECT(.keys = A "a,b,c|"));
    const char *unclear = A "news,1.html;" A "n/1\n";
    check(first, unclear,
          EXPECT(.reports = AT "1: either , or ; may separate the columns; say which with -d|"));
    check(only_url("1", ';'), unclear, EXPECT(.keys = A "news,1.html|"));
    check(first, A "1,\"a\nb\nc\",1\n" A "2,d,2\n", EXPECT(.keys = A "1|" A "2|"));
    // A file has its first rows at hand.
    struct reading reading;
    read_input(&reading, first, span_of(A "1,a\tb\n" A "2,c\n"), 0);
    assert_reading(&reading, EXPECT(.keys = A "1|" A "2|"));
    read_input(&reading, first, span_of(A "@48.1,11.5,Munich\n" A "2,Bonn\n"), 0);
    assert_reading(
        &reading,
        EXPECT(.keys = A "2|",
               .reports = AT
               "1: the row has 3 cells, not 2, so column \"1\" may be cut or out of place|"));
}

TEST(rows_of_data_above_the_first_url_are_counted) {
    check(only_url("2", 0), "n,URL\n", EXPECT(.keys = ""));
    check(only_url("2", 0), "1,,first\n2,none,second\n3," A ",third\n",
          EXPECT(.keys = "none|" A "|", .reports = AT "1: column \"2\" is empty|"));
}

TEST(a_further_header_brings_its_own_layout) {
    const char *input = "url,status\n" A "1,200\nstatus,url\n200," A "2\nURL;n\n" A "3,4;5\n";
    check_urls(input, A "1|" A "2|" A "3,4|", NULL);
    check(only_url("name", 0), "name,kind\nbob,name\n", EXPECT(.keys = "bob|"));
    check(only_url("name", 0), "name,kind\nann,x\nbob,name\n", EXPECT(.keys = "ann|bob|"));
}

TEST(rows_are_not_printed_under_a_header_with_other_columns) {
    struct reader_options options = COLUMN("url");
    options.prints_table = true;
    check(options, "url,n\n" A "1,1\nn,url\n2," A "2\n\"URL\",N\n" A "3,3\n",
          EXPECT(.keys = A "1|" A "3|", .header = "url,n",
                 .reports = AT "4: its columns are not those of the header that is printed; use "
                               "-o, or a run for each layout|"));
}

TEST(the_label_of_a_log_is_no_column) {
    check(only_url("cs-uri-stem", ' '),
          "#Version: 1.0\n#Fields: date time cs-uri-stem status\n2026-01-01 10:00 /a 200\n"
          "#Software: a web server 10\n#Fields: cs-uri-stem status\n/b 404\n",
          EXPECT(.keys = "/a|/b|", .blank_count = 1));
}

// The ways in which programs write a cell. Only the first is right.
static void write_cell(struct buffer *table, const char *text, char delimiter, size_t way) {
    static const char *const quotes[] = {"\"\"", "\\\"", "\"", "\""};
    bool is_quoted = way < 3 && (way > 0 || strpbrk(text, (char[]){delimiter, '"', '\n', 0}));
    buffer_printf(table, "%s", is_quoted ? "\"" : "");
    for (; *text; text++) {
        buffer_printf(table, "%s", *text == '"' ? quotes[way] : (char[]){*text, 0});
    }
    buffer_printf(table, "%s", is_quoted ? "\"" : "");
}

TEST(faults_of_quoting_give_no_wrong_url_and_lose_none_in_silence) {
    static const char *const titles[] = {"Chess",
                                         "Chess Club, The",
                                         "a,b",
                                         "one; two",
                                         "a;b",
                                         "\"Dune\", a review",
                                         "\"Dune",
                                         "TV 27\"",
                                         "On \"Dune\", a review",
                                         "say \"hi\"",
                                         "",
                                         "v1.2",
                                         "\""};
    static const char *const tails[] = {"", "", "/@48.1,11.5", ";id=1", "?q=a,b;c"};
    uint64_t seed = 23;
    uint64_t given_count = 0;
    for (int round = 0; round < 4000; round++) {
        char delimiter = ",;\t"[random_below(&seed, 3)];
        size_t way = random_below(&seed, 4);
        size_t width = 2 + random_below(&seed, 3);
        size_t url_index = random_below(&seed, width);
        size_t row_count = 1 + random_below(&seed, 6);
        struct buffer table = {0};
        struct buffer urls = {0};
        buffer_printf(&urls, "|");
        for (size_t i = 0; i < (row_count + 1) * width; i++) {
            char url[64];
            snprintf(url, sizeof url, A "%zu%s", i, RANDOM_ITEM(&seed, tails));
            bool is_url = i % width == url_index;
            const char *title = RANDOM_ITEM(&seed, titles);
            // Two stray quotes in a row can make a valid row of another meaning.
            if (way == 3 && strchr(title, '"') && i % width != (url_index + 1) % width) {
                title = "Go";
            }
            const char *name = is_url ? "url" : "title";
            write_cell(&table, i < width ? name : is_url ? url : title, delimiter, way);
            buffer_printf(&table, "%c", (i + 1) % width ? delimiter : '\n');
            buffer_printf(&urls, "%s%s", is_url && i >= width ? url : "",
                          is_url && i >= width ? "|" : "");
        }
        struct reading reading;
        read_input(&reading, only_url("url", 0), buffer_span(&table), 0);
        bool is_right = (way > 0 || reading.error_count == 0) &&
                        (reading.error_count > 0 ||
                         span_equal(buffer_span(&reading.keys), span_after(buffer_span(&urls), 1)));
        for (struct span rest = buffer_span(&reading.keys), key;
             next_item(&rest, '|', &key) && key.size > 0;) {
            char item[256];
            snprintf(item, sizeof item, "|%.*s|", (int)key.size, key.data);
            is_right &= strstr(urls.data, item) != NULL;
        }
        if (!is_right) {
            fail_msg("%sgave %.*s", table.data, (int)reading.keys.size, reading.keys.data);
        }
        given_count += reading.record_count;
        reading_free(&reading);
        buffer_free(&table);
        buffer_free(&urls);
    }
    assert_true(given_count > 9000);
}

TEST(no_layout_lets_stray_quotes_hide_a_row) {
    static const char *const starts[] = {A, "a.example/", "/"};
    uint64_t seed = 24;
    for (int round = 0; round < 2000; round++) {
        char delimiter = ",;\t"[random_below(&seed, 3)];
        const char *start = RANDOM_ITEM(&seed, starts);
        bool has_header = random_below(&seed, 2);
        bool is_url_first = random_below(&seed, 2);
        size_t row_count = 2 + random_below(&seed, 5);
        size_t opener = random_below(&seed, row_count - 1);
        size_t closer = opener + 1 + random_below(&seed, row_count - 1 - opener);
        struct buffer table = {0};
        struct buffer urls = {0};
        if (has_header) {
            buffer_printf(&table, is_url_first ? "url%ct%cn\n" : "t%curl%cn\n", delimiter,
                          delimiter);
        }
        for (size_t i = 0; i < row_count; i++) {
            char url[64];
            snprintf(url, sizeof url, "%sp%zu", start, i);
            const char *title = i == opener ? "\"Big" : i == closer ? "TV 27\"" : "Go";
            buffer_printf(&table, "%s%c%s", is_url_first ? url : title, delimiter,
                          is_url_first ? title : url);
            buffer_printf(&table, has_header && random_below(&seed, 2) ? "\n" : "%c1\n", delimiter);
            buffer_printf(&urls, "%s%s", i == opener ? "" : url, i == opener ? "" : "|");
        }
        struct reading reading;
        const char *column = has_header ? "url" : is_url_first ? "1" : "2";
        read_input(&reading, only_url(column, 0), buffer_span(&table), 0);
        if (reading.error_count != 1 ||
            !span_equal(buffer_span(&reading.keys), buffer_span(&urls))) {
            fail_msg("%sgave %.*s", table.data, (int)reading.keys.size, reading.keys.data);
        }
        reading_free(&reading);
        buffer_free(&table);
        buffer_free(&urls);
    }
}

TEST(a_word_among_urls_is_an_error_unless_it_may_be_an_id) {
    check_urls("url,n\n" A "1,1\nnull,2\n-,3\nb.example,4\n" A "2,5\nTotal,15\n",
               A "1|b.example|" A "2|", MISFIT("3") MISFIT("4") MISFIT("7"));
    check_urls("url,n\nintranet,1\nwiki,2\n", "intranet|wiki|", NULL);
    check(only_url("guid", 0), "guid,n\n" A "1,1\n17,2\n", EXPECT(.keys = A "1|17|"));
    check_urls("url\n1\t" A "1\n2 " A "2\n", NULL, MISFIT("2") MISFIT("3"));
}

TEST(a_short_row_gives_no_other_url_in_place_of_its_own) {
    check_urls("id,title,url,image\n1," A "1," A "i.png\n", NULL, SHIFTED("2"));
    check_urls("name,url,image\nGo," A "1,\n" A "2," A "i.png\n", A "1|", SHIFTED("3"));
    check_urls("from,url,note\n" A "1," A "2\n" A "2," A "3,x\n-," A "4,y\n" A "4," A "5\n",
               A "2|" A "3|" A "4|" A "5|", NULL);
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
        cmocka_unit_test(a_stray_separator_that_may_touch_the_url_is_an_error),
        cmocka_unit_test(other_stray_separators_do_no_harm),
        cmocka_unit_test(a_row_that_lacks_a_cell_gives_nothing_in_place_of_its_url),
        cmocka_unit_test(row_names_are_no_urls),
        cmocka_unit_test(two_stray_quotes_hide_no_row),
        cmocka_unit_test(without_a_header_no_delimiter_is_taken_from_inside_a_url),
        cmocka_unit_test(rows_of_data_above_the_first_url_are_counted),
        cmocka_unit_test(a_further_header_brings_its_own_layout),
        cmocka_unit_test(rows_are_not_printed_under_a_header_with_other_columns),
        cmocka_unit_test(the_label_of_a_log_is_no_column),
        cmocka_unit_test(faults_of_quoting_give_no_wrong_url_and_lose_none_in_silence),
        cmocka_unit_test(no_layout_lets_stray_quotes_hide_a_row),
        cmocka_unit_test(a_word_among_urls_is_an_error_unless_it_may_be_an_id),
        cmocka_unit_test(a_short_row_gives_no_other_url_in_place_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
