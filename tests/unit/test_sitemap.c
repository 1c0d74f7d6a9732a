#include "reading_checks.h"

#define SITEMAP KEYED(.source = KEY_SITEMAP)
#define DATED KEYED(.source = KEY_SITEMAP, .selectors = {"lastmod"})
#define DECLARATION "<?xml version='1.0' encoding='UTF-8'?>\n"
#define URLSET "<urlset xmlns='http://www.sitemaps.org/schemas/sitemap/0.9' xmlns:i='urn:image'>"
#define PAGE(url) "<url><loc>" url "</loc></url>"
#define STRAY "this <loc> has no <url> of its own|"
#define ATOM "'http://www.w3.org/2005/Atom'"

TEST(only_the_loc_of_a_page_counts) {
    check(SITEMAP,
          DECLARATION URLSET "\n<url><i:image><i:loc>x</i:loc></i:image><i:loc>y</i:loc>"
                             "<loc>\n a?b=1&amp;c=&#50; </loc></url>\n" PAGE(
                                 "<![CDATA[d&<e>]]>") "</urlset>\n<!-- end -->",
          EXPECT(.texts = "a?b=1&c=2|d&<e>|", .origins = AT "3:a?b=1&c=2|" AT "5:d&<e>|"));
    check(
        SITEMAP,
        "<s:sitemapindex xmlns:s='urn:s'><s:sitemap><s:loc>a</s:loc></s:sitemap></s:sitemapindex>",
        EXPECT(.keys = "a|"));
}

TEST(feeds_give_the_link_of_each_item) {
    check(SITEMAP,
          "<rss xmlns:a=" ATOM "><channel><link>x</link><image><link>y</link></image>"
          "<item><guid>http://z</guid><a:link href='z' rel='self'/><link>a</link></item>"
          "<item><link/><guid>http://b</guid></item>\n<item><guid>17</guid></item>\n"
          "<item><guid isPermaLink='false'>http://z</guid></item></channel></rss>",
          EXPECT(.keys = "a|http://b|",
                 .reports = AT "2: the item has no <link>|" AT "3: the item has no <link>|"));
    check(SITEMAP,
          "<feed xmlns=" ATOM "><link href='x'/><entry><source><link href='y'/></source>"
          "<link rel='edit' href='z'/><link href='a'/><link href='z'/></entry></feed>",
          EXPECT(.keys = "a|"));
    check(SITEMAP,
          "<r:RDF xmlns:r='urn:r' xmlns='urn:rss'><channel><link>x</link></channel>"
          "<item><link>a</link></item></r:RDF>",
          EXPECT(.keys = "a|"));
}

TEST(a_misplaced_entry_is_read_or_reported) {
    check(SITEMAP, URLSET "<sitemap><loc>a</loc></sitemap><urlset>" PAGE("b") "</urlset></urlset>",
          EXPECT(.keys = "a|b|"));
    check(SITEMAP,
          "<rss><channel><items><item><link>a</link></item></items></channel><item><link>b</link></"
          "item></rss>",
          EXPECT(.keys = "a|b|"));
    check(SITEMAP,
          URLSET "<loc>x</loc>\n<url><loc>a</loc><loc>y</loc>\n" PAGE("z") "</url></urlset>",
          EXPECT(.keys = "a|", .reports = AT "1: " STRAY AT "2: " STRAY AT "3: " STRAY));
    check(SITEMAP, "<urlset><url><loc>a</loc><image><loc>x</loc></image></url></urlset>",
          EXPECT(.keys = "a|"));
}

static void check_resolved(const char *link, const char *expected) {
    struct buffer input = {0};
    buffer_printf(
        &input, "<feed xml:base='http://a/b/c/d?q'><entry><link href='%s'/></entry></feed>", link);
    check(SITEMAP, input.data, EXPECT(.keys = expected));
    buffer_free(&input);
}

TEST(links_are_resolved_against_xml_base) {
    check_resolved("g", "http://a/b/c/g|");
    check_resolved("/g/./h?y/../z#s", "http://a/g/h?y/../z#s|");
    check_resolved("../../../g/..", "http://a/|");
    check_resolved("//g/x", "http://g/x|");
    check_resolved("?y", "http://a/b/c/d?y|");
    check_resolved("#s:t", "http://a/b/c/d?q#s:t|");
    check_resolved("g/h:i", "http://a/b/c/g/h:i|");
    check_resolved("tag:g", "tag:g|");
    check(SITEMAP,
          "<feed xml:base='http://a'><entry xml:base='b/'><link xml:base='c/' href='1'/></entry>"
          "<entry><title xml:base='http://x/'/><link href='2'/></entry></feed>"
          "<feed><entry xml:base='/b/'><link href='3'/></entry></feed>",
          EXPECT(.keys = "http://a/b/c/1|http://a/2|3|"));
}

static bool have_one_key(struct reader_options options, const char *first, const char *second) {
    struct reading readings[2];
    read_input(&readings[0], options, span_of(first), 0);
    read_input(&readings[1], options, span_of(second), 0);
    assert_int_equal(readings[0].record_count, 1);
    assert_int_equal(readings[1].record_count, 1);
    bool are_equal = span_equal(buffer_span(&readings[0].keys), buffer_span(&readings[1].keys));
    reading_free(&readings[0]);
    reading_free(&readings[1]);
    return are_equal;
}

TEST(a_date_counts_only_if_asked_for) {
    const char *old = URLSET "<url><lastmod>1</lastmod><loc>a</loc></url></urlset>";
    const char *new = URLSET "<url><loc>a</loc><lastmod> 2 </lastmod></url></urlset>";
    assert_true(have_one_key(SITEMAP, old, new));
    assert_false(have_one_key(DATED, old, new));
    assert_true(
        have_one_key(DATED, new,
                     "<feed><entry><link "
                     "href='a'/><updated>2</updated><published>1</published></entry></feed>"));
    assert_true(have_one_key(
        DATED, new,
        "<rss><channel><item><link>a</link><pubDate>2</pubDate></item></channel></rss>"));
    check(DATED, URLSET PAGE("a") "</urlset>", EXPECT(.keys = "a|"));
}

TEST(documents_may_follow_blanks_and_one_another) {
    check(
        SITEMAP,
        "\xef\xbb\xbf\r\n " DECLARATION URLSET PAGE("a") "</urlset><!-- c -->\n" DECLARATION URLSET
            PAGE("b") "</urlset>\xef\xbb\xbf" URLSET "\n<url/>" PAGE("c") "</urlset>",
        EXPECT(.keys = "a|b|c|", .reports = AT "6: the entry has no <loc>|"));
}

TEST(declared_encodings_become_utf8) {
    check(SITEMAP,
          "<?xml version='1.0' encoding='windows-1252'?><urlset>" PAGE("\x80\xe9") "</urlset>",
          EXPECT(.keys = "\xe2\x82\xac\xc3\xa9|"));
    check(SITEMAP, "<?xml version='1.0' encoding='GB2312'?><urlset>" PAGE("\xc9\xcf") "</urlset>",
          EXPECT(.keys = "\xe4\xb8\x8a|"));
    check(SITEMAP,
          "<?xml version='1.0' encoding='Shift_JIS'?><urlset>" PAGE("~\x82\xa0") "</urlset>",
          EXPECT(.keys = "~\xe3\x81\x82|"));
    check(SITEMAP,
          "\xef\xbb\xbf<?xml version='1.0' encoding='ISO-8859-1'?><urlset>" PAGE(
              "\xc3\xa9") "</urlset>",
          EXPECT(.keys = "\xc3\xa9|"));
    struct buffer wide = {0};
    for (const char *at = "<?xml version='1.0' encoding='UTF-16'?><urlset>" PAGE("a") "</urlset>";
         *at; at++) {
        buffer_append(&wide, (char[]){*at, 0}, 2);
    }
    check_bytes(SITEMAP, buffer_span(&wide), EXPECT(.keys = "a|"));
    buffer_free(&wide);
}

TEST(a_cut_anywhere_gives_whole_entries_and_an_error) {
    const char *first = "<urlset>" PAGE("a");
    const char *whole = "<urlset>" PAGE("a") PAGE("<![CDATA[b]]>&amp;");
    for (size_t size = 1; size < strlen(whole); size++) {
        struct reading reading;
        read_input(&reading, SITEMAP, (struct span){whole, size}, size % 3);
        assert_reading(&reading, EXPECT(.keys = size < strlen(first) ? "" : "a|",
                                        .reports = AT "1: the XML is cut off|"));
    }
}

TEST(other_input_is_named) {
    check(SITEMAP, "<urlset/>\nx", EXPECT(.reports = AT "2: other data follows the XML|"));
    check(SITEMAP, "\nhttp://a\n",
          EXPECT(.reports = AT "2: not XML; a plain list of URLs needs no --sitemap|"));
    check(SITEMAP, "<!doctype html><p>",
          EXPECT(.reports = AT "1: not a sitemap, RSS or Atom: it is an HTML page|"));
    check(SITEMAP, "<html/>",
          EXPECT(.reports = AT "1: not a sitemap, RSS or Atom: its root is <html>|"));
    check(SITEMAP, "<urlset>" PAGE("a\nb") PAGE("c") "</x>",
          EXPECT(.keys = "c|",
                 .reports =
                     AT "1: the URL holds a line break|" AT
                        "2: not valid XML at column 39: mismatched tag; the rest is not read|"));
}

TEST(only_internal_entities_are_read) {
    struct scratch_file file = make_file(span_of("secret"));
    struct buffer input = {0};
    buffer_printf(&input,
                  "<!DOCTYPE urlset [<!ENTITY i 'in'><!ENTITY e SYSTEM '%s'>]><urlset>&e;" PAGE(
                      "a&i;") PAGE("b&e;") "</urlset>",
                  file.path);
    check(SITEMAP, input.data,
          EXPECT(.keys = "ain|",
                 .reports = AT "1: the URL or date holds an external entity, which is not read|"));
    buffer_free(&input);
    close(file.fd);
}

static void check_limit(const char *before, const char *piece, size_t count, const char *after,
                        const char *report) {
    struct buffer input = {0};
    buffer_printf(&input, "%s", before);
    append_repeated(&input, piece, count);
    buffer_printf(&input, "%s", after);
    struct reading reading;
    read_input(&reading, SITEMAP, buffer_span(&input), 0);
    assert_reading(&reading, EXPECT(.reports = report));
    buffer_free(&input);
}

TEST(limits_are_stated) {
    check_limit("<urlset>", "<a>", 256, "", AT "1: the XML is nested deeper than 256 levels|");
    check_limit("<urlset><url><loc>", "x", 64 * KIB + 1, "</loc></url></urlset>",
                AT "1: the URL or date is longer than 64 KiB|");
    check_limit("<feed xml:base='", "x", 4 * KIB + 1, "'>",
                AT "1: the values of xml:base are longer than 4 KiB|");
    check_limit("<urlset><!--", "x", 17 * MIB, "",
                AT "1: a tag, a comment or the names in the XML take more than 16 MiB|");

    struct buffer laughs = {0};
    buffer_printf(&laughs, "<!DOCTYPE urlset [<!ENTITY e0 '%0100d'>", 0);
    for (int i = 0; i < 40; i++) {
        buffer_printf(&laughs, "<!ENTITY e%d '&e%d;&e%d;'>", i + 1, i, i);
    }
    check_limit(laughs.data, "]>", 1, "<urlset>&e40;",
                AT "1: the entities in the XML expand too far|");
    buffer_free(&laughs);
}

TEST(a_sitemap_read_as_lines_gets_a_hint) {
    check(PLAIN, "<?xml?>\n<urlset>\n<rss>",
          EXPECT(.keys = "<?xml?>|<urlset>|<rss>|",
                 .hints = AT " this looks like a sitemap or a feed; --sitemap reads its URLs|"));
    check(PLAIN, "<s:urlset>",
          EXPECT(.keys = "<s:urlset>|",
                 .hints = AT " this looks like a sitemap or a feed; --sitemap reads its URLs|"));
    check(PLAIN, "<http://a>\n", EXPECT(.keys = "<http://a>|"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_loc_of_a_page_counts),
        cmocka_unit_test(feeds_give_the_link_of_each_item),
        cmocka_unit_test(a_misplaced_entry_is_read_or_reported),
        cmocka_unit_test(links_are_resolved_against_xml_base),
        cmocka_unit_test(a_date_counts_only_if_asked_for),
        cmocka_unit_test(documents_may_follow_blanks_and_one_another),
        cmocka_unit_test(declared_encodings_become_utf8),
        cmocka_unit_test(a_cut_anywhere_gives_whole_entries_and_an_error),
        cmocka_unit_test(other_input_is_named),
        cmocka_unit_test(only_internal_entities_are_read),
        cmocka_unit_test(limits_are_stated),
        cmocka_unit_test(a_sitemap_read_as_lines_gets_a_hint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
