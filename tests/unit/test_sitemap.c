#include "reading_checks.h"

#include "key/normal.h"

#define SITEMAP KEYED(.source = KEY_SITEMAP)
#define DATED KEYED(.source = KEY_SITEMAP, .selectors = {"lastmod"})
#define BY_ID KEYED(.source = KEY_SITEMAP, .selectors = {"id"})
#define ENCLOSED KEYED(.source = KEY_SITEMAP, .selectors = {"enclosure"})
#define DECLARATION "<?xml version='1.0' encoding='UTF-8'?>\n"
#define URLSET "<urlset xmlns='http://www.sitemaps.org/schemas/sitemap/0.9' xmlns:i='urn:image'>"
#define PAGE(url) "<url><loc>" url "</loc></url>"
#define STRAY "this <loc> has no <url> of its own|"
#define ITEM(children) "<item>" children "</item>"
#define LINK(url) "<link>" url "</link>"
#define RSS(children) "<rss><channel>" children "</channel></rss>"
#define ENTRY(children) "<feed><entry>" children "</entry></feed>"
#define NO_FEED "not a sitemap, RSS or Atom: "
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
          EXPECT(.keys = "a|z|", .reports = AT "1: " STRAY AT "2: " STRAY));
    check(SITEMAP, "<urlset><url><loc>a</loc><image><loc>x</loc></image></url></urlset>",
          EXPECT(.keys = "a|"));
}

// Between two sound items, and in an item both before and after its link.
static void check_harmless(const char *fault) {
    struct buffer input = {0};
    buffer_printf(&input,
                  RSS("%s" ITEM(LINK("a")) ITEM("%s" LINK("b?x&amp;y") "%s") ITEM(LINK("c"))),
                  fault, fault, fault);
    check(SITEMAP, input.data, EXPECT(.keys = "a|b?x&y|c|"));
    buffer_free(&input);
}

TEST(a_fault_outside_the_values_costs_nothing) {
    static const char *const faults[] = {
        "<title>It&rsquo;s &unheardof; &#0; &#xd800; &#</title>",
        "<title>Q&A & more &</title>",
        "<title>\x08\x0b\x1b</title>",
        "<title>caf\xe9</title>",
        "<title>cut \xe2\x80</title>",
        "<title>1 < 2, I <3 it, a<b and ]]> too</title>",
        "<title>on <link> and <guid> tags</title>",
        "<title>never closed",
        "<media:content url='x'/><media:link>x</media:link>",
        "<description><p>one<br>two<img src=x alt=it's></div></description>",
        "<description><?xml version='1.0'?><svg><link>x</link></svg></description>",
        "<category a='1' a='2' b c=\"say \"it\"\" d='<'>x</category>",
        "<!-- a -- b --><?php echo '>' ?>",
        "<br />\n<b>Warning</b>: no date on line <b>7</b><br>",
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        check_harmless(faults[i]);
    }
    struct buffer lines = {0};
    buffer_printf(&lines, "<description>");
    append_repeated(&lines, "x<br>", 1000);
    buffer_printf(&lines, "</description>");
    check_harmless(lines.data);
    buffer_free(&lines);
}

TEST(a_url_keeps_what_was_not_escaped) {
    check(SITEMAP,
          URLSET PAGE("?x=1&y=2&copy=3&amp;z&") PAGE("caf&eacute;&rsquo;&#X41;") "</urlset>",
          EXPECT(.keys = "?x=1&y=2&copy=3&z&|caf\xc3\xa9\xe2\x80\x99"
                         "A|"));
    check(SITEMAP, ENTRY("<link href='/it's?a&b'/>") ENTRY("<link rel=alternate href=/c >"),
          EXPECT(.keys = "/it's?a&b|/c|"));
}

static void check_costs_itself(const char *entry, const char *report) {
    struct buffer input = {0};
    buffer_printf(&input, URLSET PAGE("a") "\n%s" PAGE("b") PAGE("c") "</urlset>", entry);
    check(SITEMAP, input.data, EXPECT(.keys = "a|b|c|", .reports = report));
    buffer_free(&input);
}

TEST(an_entry_that_cannot_be_read_costs_only_itself) {
    const char *unclosed = AT "2: the URL lacks its end tag, or holds a \"<\"|";
    check_costs_itself(PAGE("x\ny"), AT "2: the URL holds a line break|");
    check_costs_itself(PAGE("x\x08"), AT "2: the URL holds a control character|");
    check_costs_itself(PAGE("x&y;"),
                       AT "2: the URL holds an entity that is external or not known|");
    check_costs_itself(PAGE("\xe9"),
                       AT "2: the URL is not in the encoding that the XML declares, or UTF-8|");
    check_costs_itself(PAGE("x<y"), unclosed);
    check_costs_itself("<url><loc>x</url>", unclosed);
    check_costs_itself("<url><loc>x", unclosed);
}

TEST(entries_need_no_end_tags) {
    struct buffer input = {0};
    struct buffer keys = {0};
    buffer_printf(&input, "<urlset>");
    for (int i = 0; i < 500; i++) {
        buffer_printf(&input, "<url><loc>%d</loc>", i);
        buffer_printf(&keys, "%d|", i);
    }
    buffer_printf(&input, "</urlset>");
    check(SITEMAP, input.data, EXPECT(.keys = keys.data));
    buffer_free(&input);
    buffer_free(&keys);
}

TEST(what_a_server_adds_around_the_root_costs_nothing) {
    static const char *const additions[] = {
        "<script>if (a<b && c) {\nhttp://x\n}</script>", "<script src='x'/></body></html>",
        "\nGenerated in 0.2 seconds", "<br><b>Notice</b>: x<br>\n", "\x1a"};
    for (size_t i = 0; i < COUNT_OF(additions); i++) {
        struct buffer input = {0};
        buffer_printf(&input, "%s" DECLARATION RSS(ITEM(LINK("a"))) "%s", additions[i],
                      additions[i]);
        check(SITEMAP, input.data, EXPECT(.keys = "a|"));
        buffer_free(&input);
    }
    check(SITEMAP, RSS("") ITEM(LINK("a")), EXPECT(.keys = "a|"));
}

TEST(a_sitemap_may_be_a_plain_list) {
    check(SITEMAP,
          "\xef\xbb\xbfhttp://a/?x&amp;y\r\n\n http://b/<c> \rnone\nhttp://d" DECLARATION RSS(
              ITEM(LINK("e"))) "\nhttp://f",
          EXPECT(.keys = "http://a/?x&amp;y|http://b/<c>|http://d|e|http://f|",
                 .reports = AT "4: the line is not a URL|"));
    check(SITEMAP, DECLARATION "http://a\n", EXPECT(.keys = "http://a|"));
}

TEST(an_enclosure_stands_in_for_a_link_or_is_asked_for) {
    const char *feeds = RSS(ITEM("<enclosure url='a.mp3'/>" LINK("a"))
                                ITEM("<guid>7</guid><enclosure url='b.mp3'/>")
                                    ITEM("<enclosure url='c.mp3'/><guid>http://c</guid>")
                                        ITEM(LINK("d") "<enclosure url=''/>"))
        ENTRY("<link rel='enclosure' href='e.mp3'/><link href='e'/>");
    check(SITEMAP, feeds, EXPECT(.keys = "a|b.mp3|http://c|d|e|"));
    check(ENCLOSED, feeds, EXPECT(.keys = "a.mp3|b.mp3|c.mp3|d|e.mp3|"));
}

TEST(rarer_places_of_a_link_are_read) {
    check(SITEMAP,
          RSS(ITEM("<atom:link href='a'/>") ITEM("<link href='b'/>")) ENTRY(LINK("c"))
              ENTRY("<id>http://d</id>") "<entry><link href='e'/></entry>"
                                         "<rdf:RDF><item rdf:about='http://f'/></rdf:RDF>",
          EXPECT(.keys = "a|b|c|http://d|e|http://f|"));
    check(SITEMAP,
          RSS(ITEM("<media:content url='a.mp4'/>") ITEM("<media:content url='b.jpg'/>" LINK("b"))),
          EXPECT(.keys = "a.mp4|b|"));
    check(
        SITEMAP,
        "<sitemapindex><sitemap>\n http://a?x&amp;y <lastmod>1</lastmod>\n</sitemap>"
        "<sitemap>http://x<loc>b</loc></sitemap><url>http://c</url><url>text</url></sitemapindex>",
        EXPECT(.keys = "http://a?x&y|b|http://c|", .reports = AT "3: the entry has no <loc>|"));
}

TEST(an_atom_entry_gives_its_page) {
    check(SITEMAP,
          ENTRY("<link rel='http://www.iana.org/assignments/relation/alternate' href='a'/>"),
          EXPECT(.keys = "a|"));
    check(SITEMAP, ENTRY("<link type='application/pdf' href='a.pdf'/>"), EXPECT(.keys = "a.pdf|"));
    // Filters of release 2 hold the first alternate.
    check(SITEMAP,
          ENTRY("<link type='application/pdf' href='a.pdf'/><link type='text/html' href='a'/>"),
          EXPECT(.texts = "a|", .keys = "a.pdf|"));
}

#define ID_HINT                                                                                    \
    AT " entries with different ids have one URL, and so count as one; --sitemap=id gives them "   \
       "all|"

TEST(ids_tell_entries_apart_if_asked_to) {
    const char *feed =
        RSS(LINK("http://site/") ITEM(LINK("http://a") "<guid>1</guid>")
                ITEM("<guid isPermaLink='false'>tag:2</guid>" LINK("http://a"))
                    ITEM(LINK("http://a") "<guid>http://3</guid>") ITEM(LINK("http://b")));
    check(SITEMAP, feed, EXPECT(.keys = "http://a|http://a|http://a|http://b|", .hints = ID_HINT));
    check(BY_ID, feed,
          EXPECT(.texts = "http://a|http://a|http://a|http://b|",
                 .keys = "site 1|tag:2|http://3|http://b|"));
    check(BY_ID, ENTRY("<source><id>x</id></source><id> urn:a </id><link href='a'/>"),
          EXPECT(.texts = "a|", .keys = "urn:a|"));

    check(BY_ID,
          RSS(ITEM(LINK("http://a/") "<guid>1</guid>"))
              RSS(ITEM(LINK("http://a/") "<guid>1</guid>") LINK("http://late/")),
          EXPECT(.keys = "a 1|late 1|"));

    const char *bad_id = RSS(ITEM(LINK("a") "<guid>\x08</guid>"));
    check(SITEMAP, bad_id, EXPECT(.keys = "a|"));
    check(BY_ID, bad_id, EXPECT(.reports = AT "1: the id holds a control character|"));
}

TEST(links_that_differ_only_in_their_fragments_get_the_hint_too) {
    const char *feed = "<feed><entry><link href='http://a/#1'/><id>urn:1</id></entry>"
                       "<entry><link href='http://a/#2'/><id>urn:2</id></entry></feed>";
    struct reader_options by_url = SITEMAP;
    struct reader_options by_id = BY_ID;
    by_url.key.normal_form = by_id.key.normal_form = NORMAL_DEFAULT;
    check(by_url, feed, EXPECT(.keys = "http://a/|http://a/|", .hints = ID_HINT));
    check(by_id, feed, EXPECT(.texts = "http://a/#1|http://a/#2|", .keys = "urn:1|urn:2|"));
}

TEST(a_true_repeat_gets_no_hint) {
    check(SITEMAP,
          RSS(ITEM(LINK("a") "<guid>1</guid>") ITEM(LINK("a") "<guid>1</guid>") ITEM(LINK("a")))
              RSS(ITEM(LINK("a") "<guid>2</guid>")),
          EXPECT(.keys = "a|a|a|a|"));
}

TEST(relative_links_are_resolved_against_the_link_of_their_feed) {
    check(SITEMAP,
          RSS("<image>" LINK("http://x/") "</image>" LINK("http://a/b/") ITEM(LINK("/1"))
                  ITEM(LINK("2.html")) ITEM(LINK("//c/3")) ITEM(LINK("www.d.example/4")))
              RSS(ITEM(LINK("/1")) ITEM(LINK("http://e/")) LINK("http://late/"))
                  RSS(LINK("/") ITEM(LINK("/1"))),
          EXPECT(.keys = "http://a/1|http://a/b/2.html|http://c/3|www.d.example/4|http://late/"
                         "1|http://e/|/1|"));
    check(SITEMAP,
          "<feed><link rel='self' href='http://x/'/><link href='http://a'/><entry><link "
          "href='/1'/></entry></feed>"
          "<feed xml:base='/c/'><link rel='self' href='http://b/feed'/><entry><link "
          "href='1'/></entry></feed>"
          "<r:RDF xmlns='urn:rss'><channel>" LINK("http://d/") "</channel>" ITEM(
              LINK("1")) "</r:RDF>",
          EXPECT(.keys = "http://a/1|http://b/c/1|http://d/1|"));
    check(SITEMAP, "<rss><channel>" ITEM(LINK("/1")) "<link>http://cut",
          EXPECT(.keys = "/1|", .reports = AT "1: the XML is cut off|"));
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
          EXPECT(.keys = "http://a/b/c/1|http://a/2|/b/3|"));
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

// Filters of release 2 hold these keys.
TEST(an_empty_value_leaves_the_keys_as_they_were_stored) {
    check(DATED, ENTRY("<link href='a'/><published>1</published><updated/>"), EXPECT(.keys = "a|"));
    check(SITEMAP, RSS(ITEM("<guid>17</guid><guid>http://a</guid><enclosure url='x'/>")),
          EXPECT(.keys = "http://a|"));
    check(SITEMAP, RSS(ITEM("<atom:link href='a'/><link/><guid>http://b</guid>")),
          EXPECT(.texts = "a|", .keys = "http://b|"));
}

TEST(documents_may_follow_blanks_and_one_another) {
    check(
        SITEMAP,
        "\xef\xbb\xbf\r\n " DECLARATION URLSET PAGE("a") "</urlset><!-- c -->\n" DECLARATION URLSET
            PAGE("b") "</urlset>\xef\xbb\xbf" URLSET "\n<url/>" PAGE("c") "</urlset>",
        EXPECT(.keys = "a|b|c|", .reports = AT "6: the entry has no <loc>|"));
}

static void check_encoding(const char *name, const char *text, const char *key) {
    struct buffer input = {0};
    buffer_printf(&input,
                  "<?xml version='1.0' encoding='%s'?>" RSS(ITEM("<title>%s</title>" LINK("%s"))),
                  name, text, text);
    check(SITEMAP, input.data, EXPECT(.keys = key));
    buffer_free(&input);
}

TEST(declared_encodings_become_utf8) {
    check_encoding("windows-1252", "\x80\xe9", "€é|");
    check_encoding("GB2312", "\xc9\xcf", "上|");
    check_encoding("Shift_JIS", "~\x82\xa0", "~あ|");
    check_encoding("GB18030", "\x94\x39\xfc\x36", "😀|");
    check_encoding("EUC-JP", "\x8f\xb0\xa1", "丂|");
    check(SITEMAP,
          "<?xml version='1.0' encoding='ISO-2022-JP'?>" RSS(
              ITEM("<title>\x1b$B<B<?<R\x1b(B</title>" LINK("a")) ITEM(LINK("\x1b$B$\"\x1b(B"))),
          EXPECT(.keys = "a|",
                 .reports =
                     AT "1: the URL holds an escape, as in ISO-2022-JP; convert it to UTF-8|"));
    check_encoding("utf8", "€😀", "€😀|");
    check_encoding("UTF-16", "€", "€|");
    check_encoding("unheard-of", "€", "€|");
    check(SITEMAP,
          "\xef\xbb\xbf<?xml version='1.0' encoding='ISO-8859-1'?><urlset>" PAGE(
              "\xc3\xa9") "</urlset>",
          EXPECT(.keys = "\xc3\xa9|"));
    struct buffer wide = {0};
    buffer_printf(&wide, "\xff\xfe");
    for (const char *at = "<?xml version='1.0' encoding='UTF-16'?><urlset>" PAGE("a") "</urlset>";
         *at; at++) {
        buffer_append(&wide, (char[]){*at, 0}, 2);
    }
    check_bytes(SITEMAP, buffer_span(&wide), EXPECT(.keys = "a|"));
    check_bytes(SITEMAP, span_after(buffer_span(&wide), 2),
                EXPECT(.reports =
                           AT " " NO_FEED "it holds a NUL byte, as does UTF-16 without a BOM, a "
                              "list for -z, or a binary or damaged file|"));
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

TEST(a_cut_document_does_not_cost_the_next) {
    check(SITEMAP, "<urlset>" PAGE("a") "<url><loc>x" DECLARATION RSS(ITEM(LINK("b"))),
          EXPECT(.keys = "a|b|", .reports = AT "2: the XML is cut off|"));
}

TEST(other_input_is_named) {
    check(SITEMAP, "<urlset/>\n{\"items\": []}",
          EXPECT(.reports = AT "2: other data follows the XML|"));
    static const char then_utf16[] = "<urlset></urlset>\n\0<\0r\0s\0s\0>";
    check_bytes(SITEMAP, (struct span){then_utf16, sizeof then_utf16 - 1},
                EXPECT(.reports = AT "2: other data follows the XML|"));
    check(SITEMAP, "\nNot Found\n",
          EXPECT(.reports = AT "2: " NO_FEED "it is neither XML nor a list of URLs|"));
    check(SITEMAP, "<urlset/><!doctype html><HTML><p>\nhttp://x\n</HTML>",
          EXPECT(.reports = AT "1: " NO_FEED "it is an HTML page|"));
    check(SITEMAP, DECLARATION "<tv><channel/></tv>" DECLARATION "<urlset/>",
          EXPECT(.reports = AT "2: " NO_FEED "its root is <tv>|"));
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
                 .reports = AT "1: the URL holds an entity that is external or not known|"));
    buffer_free(&input);
    close(file.fd);
    check(SITEMAP,
          "<!DOCTYPE feed [<!ENTITY a 'a&#38;#38;'><!ENTITY e '<entry><link "
          "href=\"&a;b\"/></entry>'>]>"
          "<feed>&e;</feed>",
          EXPECT(.keys = "a&b|"));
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
    const char *too_open = AT "1: the entries in the XML lie too deep, or are never closed|";
    check_limit("<rss>", "<item>", 256, "", too_open);
    check_limit("<rss>", "<item><link>a</link><x>", 110, "", too_open);
    check_limit("<urlset><url><loc>", "x", 64 * KIB + 1, "</loc></url></urlset>",
                AT "1: the URL is longer than 64 KiB|");
    check_limit("http://a/", "x", 64 * KIB, "", AT "1: the URL is longer than 64 KiB|");
    check_limit("<urlset", " xmlns:a='b'", 257, "/>",
                AT "1: the XML declares more than 256 namespaces at once|");
    check_limit("<feed xml:base='", "x", 4 * KIB + 1, "'>",
                AT "1: the values of xml:base are longer than 4 KiB|");
    check_limit("<urlset a='", "x", RECORD_MAX_SIZE, "'/>",
                AT "1: a tag or a text in the XML is longer than 32 MiB|");
    check_limit("<!DOCTYPE a [<!ENTITY e '", "x", 4 * MIB, "'>]>",
                AT "1: the entities in the XML take more than 4 MiB|");

    struct buffer chain = {0};
    buffer_printf(&chain, "<!DOCTYPE urlset [<!ENTITY e0 'x'>");
    for (int i = 0; i < 30000; i++) {
        buffer_printf(&chain, "<!ENTITY e%d '&e%d;'>", i + 1, i);
    }
    const char *too_deep = AT "1: the entities in the XML are nested deeper than 64 levels|";
    check_limit(chain.data, "]>", 1, "<urlset>&e30000;</urlset>", too_deep);
    check_limit(chain.data, "]>", 1, ENTRY("<link href='&e30000;'/>"), too_deep);
    check_limit("<!DOCTYPE urlset [<!ENTITY e '&e;'>", "]>", 1, "<urlset>&e;</urlset>", too_deep);
    buffer_free(&chain);

    struct buffer laughs = {0};
    buffer_printf(&laughs, "<!DOCTYPE urlset [<!ENTITY e0 '%0100d'>", 0);
    for (int i = 0; i < 40; i++) {
        buffer_printf(&laughs, "<!ENTITY e%d '&e%d;&e%d;'>", i + 1, i, i);
    }
    check_limit(laughs.data, "]>", 1, "<urlset>&e40;",
                AT "1: the entities in the XML expand too far|");
    buffer_free(&laughs);
}

// A reader that copied the namespace or the default for each use would need gigabytes here.
TEST(long_namespaces_defaults_and_sections_are_passed_over) {
    struct buffer input = {0};
    buffer_printf(&input, "<!DOCTYPE urlset [<!ATTLIST b c CDATA '%0150000d'>]>", 0);
    buffer_printf(&input, "<urlset xmlns:n='%0150000d'><a", 0);
    for (int i = 0; i < 14000; i++) {
        buffer_printf(&input, " n:a%d=''", i);
    }
    buffer_printf(&input, "/><!--%03000000d--><![CDATA[%03000000d]]>%03000000d", 0, 0, 0);
    append_repeated(&input, "<b/><n:b/>", 50000);
    buffer_printf(&input, PAGE("a") "</urlset>");
    check(SITEMAP, input.data, EXPECT(.keys = "a|"));
    buffer_free(&input);
}

TEST(a_sitemap_read_as_lines_gets_a_hint) {
    struct reading reading;
    const char *hint = AT " this looks like a sitemap or a feed; --sitemap reads its URLs|";
    read_input(&reading, PLAIN, span_of("<?xml?>\n<urlset>\n<rss>"), 0);
    assert_reading(&reading, EXPECT(.keys = "<?xml?>|<urlset>|<rss>|", .hints = hint));
    read_input(&reading, PLAIN, span_of("<s:urlset>"), 0);
    assert_reading(&reading, EXPECT(.keys = "<s:urlset>|", .hints = hint));
    check(PLAIN, "<http://a>\n", EXPECT(.keys = "<http://a>|"));
}

static struct reader_options in_new_filter(struct reader_options options) {
    options.key.keeps_feeds_apart = true;
    return options;
}

#define COVER "<enclosure type='image/jpeg' url='http://a/cover'/>"
#define AUDIO "<enclosure type='audio/mpeg' url='http://a/1'/>"

TEST(an_episode_beats_its_cover_and_its_page) {
    static const char *const items[] = {
        COVER AUDIO,
        "<enclosure url='http://a/c.JPG?w=9'/><enclosure type='text/vtt' url='t'/><enclosure "
        "url='http://a/1'/>",
        AUDIO "<enclosure type='audio/ogg' url='2'/>",
        "<enclosure url='cover?id=1'/><enclosure type='application/zip' url='z'/>" AUDIO,
        "<enclosure url='notes.pdf'/><media:content medium='audio' url='http://a/1'/>",
        LINK("page") "<m:content xmlns:m='https://search.yahoo.com/mrss' medium='audio' "
                     "url='http://a/1'/>",
        COVER "<media:content medium='image' url='x'/><media:content type='Audio/MPEG' "
              "url='http://a/1'/>",
        LINK("page") "<media:group><media:content url='x'/><media:content medium='video' "
                     "url='http://a/1'/></media:group>",
        "<media:group><media:content url='http://a/1'/></media:group>",
        LINK("http://a/1") "<media:content url='http://a/photo'/>",
        LINK("page") "<enclosure type='image/png' url='http://a/1'/>",
        LINK("page") "<enclosure URL='http://a/1'/>",
    };
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        struct buffer input = {0};
        buffer_printf(&input, RSS(ITEM("%s")), items[i]);
        check(ENCLOSED, input.data, EXPECT(.keys = "http://a/1|"));
        buffer_free(&input);
    }
    check(ENCLOSED,
          ENTRY("<link rel='enclosure' type='image/png' href='x'/><link rel='enclosure' href='a'/>")
              ENTRY("<link href='x'/><media:content url='b.mp3'/>"),
          EXPECT(.keys = "a|b.mp3|"));
}

TEST(an_entry_for_which_release_3_took_the_wrong_url_has_another_key) {
    struct reader_options podcast = KEYED(.source = KEY_SITEMAP, .selectors = {"id,enclosure"});
    const char *right = RSS(ITEM("<guid>1</guid>" AUDIO COVER));
    const char *wrong = RSS(ITEM("<guid>1</guid>" COVER AUDIO));
    check(podcast, right, EXPECT(.keys = "a 1|", .texts = "http://a/1|"));
    check(podcast, wrong, EXPECT(.keys = "mended a 1|", .texts = "http://a/1|"));
    assert_true(have_one_key(in_new_filter(podcast), right, wrong));
    check(BY_ID,
          RSS(LINK("http://a/") ITEM("<guid>1</guid>" LINK("index.php/1"))
                  ITEM("<guid>2</guid>" LINK("2.html"))),
          EXPECT(.keys = "mended a 1|a 2|"));
    const char *page =
        ENTRY("<link type='application/pdf' href='a.pdf'/><link type='text/HTML' href='a'/>");
    check(SITEMAP, page, EXPECT(.keys = "a|", .texts = "a|"));
}

TEST(one_id_for_several_urls_is_an_error) {
    check(BY_ID,
          RSS(ITEM(LINK("a") "<guid>urn:1</guid>") ITEM(LINK("a") "<guid>urn:1</guid>") "\n" ITEM(
              LINK("b") "<guid>urn:1</guid>")) RSS(ITEM(LINK("c") "<guid>urn:1</guid>")),
          EXPECT(.texts = "a|a|c|",
                 .reports = AT
                 "2: an entry with another URL has the same id; leave id out of --sitemap|"));
}

#define EPISODE(id) ITEM(LINK("http://cdn/" id) "<guid>" id "</guid>")
#define UUID "0b9f6c1e-3d2a-4f5b-8c7d-1e2f3a4b5c6d"

TEST(a_new_filter_keeps_the_ids_of_feeds_apart) {
    static const char *const others[][2] = {
        {RSS(LINK("http://a/x") EPISODE("1")), RSS(LINK("http://a/y") EPISODE("1"))},
        {RSS(LINK("http://a/") EPISODE("1") "<title>X</title>"),
         RSS(LINK("http://a/") EPISODE("1") "<title>Y</title>")},
        {RSS(LINK("http://a/") "<atom:link rel='self' href='http://a/?1'/>" EPISODE("1")),
         RSS(LINK("http://a/") "<atom:link rel='self' href='http://a/?2'/>" EPISODE("1"))},
        {RSS(LINK("http://a/") EPISODE("ep:1")), RSS(LINK("http://b/") EPISODE("ep:1"))},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_false(have_one_key(in_new_filter(BY_ID), others[i][0], others[i][1]));
        assert_true(have_one_key(BY_ID, others[i][0], others[i][1]));
    }
    static const char *const same[][2] = {
        {RSS(LINK("http://a/x") "<title>X</title>" EPISODE("1")),
         RSS(ITEM(LINK("http://moved/") "<guid>1</guid>") "<title>X</title>" LINK("https://a/x"))},
        {RSS("<title>X</title><atom:link rel='self' href='http://a/f'/>" EPISODE("1")),
         RSS("<title>Y</title><atom:link rel='self' href='https://a/f'/>" EPISODE("1"))},
        {RSS(LINK("http://a/") EPISODE(UUID)), RSS(LINK("http://b/") EPISODE(UUID))},
        {RSS(LINK("http://a/") EPISODE("tag:a,2026:1")),
         RSS(LINK("http://b/") EPISODE("tag:a,2026:1"))},
    };
    for (size_t i = 0; i < COUNT_OF(same); i++) {
        assert_true(have_one_key(in_new_filter(BY_ID), same[i][0], same[i][1]));
    }
}

TEST(names_are_read_in_any_case_and_entries_in_any_feed) {
    check(SITEMAP,
          "<URLSET><URL><LOC>a</LOC></URL></URLSET>" RSS(
              "<Item><Link>b</Link></Item><entry><link href='c'/></entry>"
              "<entry xmlns=" ATOM "><link href='d'/></entry>"),
          EXPECT(.keys = "a|b|c|d|"));
    assert_true(have_one_key(DATED, RSS(ITEM(LINK("a") "<pubdate>1</pubdate>")),
                             RSS(ITEM(LINK("a") "<pubDate>1</pubDate>"))));
    check(SITEMAP, "<urlset>\nhttp://a/\n" PAGE("b") "</urlset>",
          EXPECT(.keys = "b|", .reports = AT "1: a URL here has no <url> and <loc> around it|"));
}

TEST(a_foreign_item_is_no_entry_and_content_may_be_the_page) {
    check(SITEMAP,
          RSS("<x:item xmlns:x='urn:x'><x:link>x</x:link></x:item>" ITEM(LINK("a")))
              ENTRY("<content src='b'/>") "<r:RDF "
                                          "xmlns:s='http://purl.org/rss/1.0/'><s:item><s:link>c</"
                                          "s:link></s:item></r:RDF>",
          EXPECT(.keys = "a|b|c|"));
}

TEST(instructions_and_the_doctype_end_where_xml_says) {
    check(SITEMAP, "<urlset><?pi <!-- ?>" PAGE("a") "<!-- -->" PAGE("b<?pi a>b?>") "</urlset>",
          EXPECT(.keys = "a|b|"));
    check(SITEMAP, "<!DOCTYPE urlset SYSTEM \"a<!--b\"><urlset>" PAGE("a") "</urlset>",
          EXPECT(.keys = "a|"));
    check(SITEMAP, "<?xml-stylesheet href='x'><urlset>" PAGE("a") "</urlset>",
          EXPECT(.keys = "a|"));
}

TEST(an_open_section_hides_no_entry) {
    check(SITEMAP,
          RSS(ITEM("<title><![CDATA[cut</title>" LINK("a"))
                  ITEM("<title><![CDATA[whole]]></title>" LINK("b"))
                      ITEM("<title><![CDATA[cut</title>" LINK("c"))),
          EXPECT(.keys = "a|b|c|"));
    const char *open = AT "1: a comment is never closed, so what follows is read|";
    check(SITEMAP, RSS("<!-- open" ITEM(LINK("a")) "<!-- closed -->" ITEM(LINK("b"))),
          EXPECT(.keys = "a|b|", .reports = open));
    check(SITEMAP, RSS("<!-- open" ITEM(LINK("a"))), EXPECT(.keys = "a|", .reports = open));
    check_costs_itself(PAGE("<![CDATA[x]>"), AT
                       "2: the URL holds a comment, CDATA or an instruction that is never closed|");

    check(SITEMAP, RSS("<!--" ITEM(LINK("x")) "-->" ITEM(LINK("a"))), EXPECT(.keys = "a|"));
    const char *quoting =
        RSS(ITEM(LINK("a") "<description><![CDATA[" ITEM(LINK("<![CDATA[x]]]]><![CDATA[>"))
                     ITEM(LINK("<![CDATA[y]]]]><![CDATA[>")) "]]></description>"));
    check(SITEMAP, quoting, EXPECT(.keys = "a|"));
}

TEST(only_a_link_that_starts_with_a_host_is_left_unresolved) {
    check(SITEMAP,
          RSS(LINK("http://www.a.test/b/") ITEM(LINK("index.php/post/1")) ITEM(LINK("a.test/2"))),
          EXPECT(.keys = "http://www.a.test/b/index.php/post/1|a.test/2|"));
}

TEST(an_episode_that_is_added_to_its_item_is_new) {
    struct reader_options podcast = KEYED(.source = KEY_SITEMAP, .selectors = {"id,enclosure"});
    static const char *const earlier[] = {
        RSS(ITEM("<guid>http://a/p</guid>")),
        RSS(ITEM("<guid>http://a/p</guid>" COVER)),
        RSS(ITEM("<guid>http://a/p</guid><enclosure type='audio/mpeg' url=''/>")),
    };
    for (size_t i = 0; i < COUNT_OF(earlier); i++) {
        assert_false(have_one_key(in_new_filter(podcast), earlier[i],
                                  RSS(ITEM("<guid>http://a/p</guid>" AUDIO))));
        check(podcast, earlier[i], EXPECT(.keys = "http://a/p|")); // as release 2.1 stored it
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_loc_of_a_page_counts),
        cmocka_unit_test(feeds_give_the_link_of_each_item),
        cmocka_unit_test(a_misplaced_entry_is_read_or_reported),
        cmocka_unit_test(a_fault_outside_the_values_costs_nothing),
        cmocka_unit_test(a_url_keeps_what_was_not_escaped),
        cmocka_unit_test(an_entry_that_cannot_be_read_costs_only_itself),
        cmocka_unit_test(entries_need_no_end_tags),
        cmocka_unit_test(what_a_server_adds_around_the_root_costs_nothing),
        cmocka_unit_test(a_sitemap_may_be_a_plain_list),
        cmocka_unit_test(an_enclosure_stands_in_for_a_link_or_is_asked_for),
        cmocka_unit_test(rarer_places_of_a_link_are_read),
        cmocka_unit_test(an_atom_entry_gives_its_page),
        cmocka_unit_test(ids_tell_entries_apart_if_asked_to),
        cmocka_unit_test(links_that_differ_only_in_their_fragments_get_the_hint_too),
        cmocka_unit_test(a_true_repeat_gets_no_hint),
        cmocka_unit_test(relative_links_are_resolved_against_the_link_of_their_feed),
        cmocka_unit_test(links_are_resolved_against_xml_base),
        cmocka_unit_test(a_date_counts_only_if_asked_for),
        cmocka_unit_test(an_empty_value_leaves_the_keys_as_they_were_stored),
        cmocka_unit_test(documents_may_follow_blanks_and_one_another),
        cmocka_unit_test(declared_encodings_become_utf8),
        cmocka_unit_test(a_cut_anywhere_gives_whole_entries_and_an_error),
        cmocka_unit_test(a_cut_document_does_not_cost_the_next),
        cmocka_unit_test(other_input_is_named),
        cmocka_unit_test(only_internal_entities_are_read),
        cmocka_unit_test(limits_are_stated),
        cmocka_unit_test(long_namespaces_defaults_and_sections_are_passed_over),
        cmocka_unit_test(a_sitemap_read_as_lines_gets_a_hint),
        cmocka_unit_test(an_episode_beats_its_cover_and_its_page),
        cmocka_unit_test(an_entry_for_which_release_3_took_the_wrong_url_has_another_key),
        cmocka_unit_test(one_id_for_several_urls_is_an_error),
        cmocka_unit_test(a_new_filter_keeps_the_ids_of_feeds_apart),
        cmocka_unit_test(names_are_read_in_any_case_and_entries_in_any_feed),
        cmocka_unit_test(a_foreign_item_is_no_entry_and_content_may_be_the_page),
        cmocka_unit_test(instructions_and_the_doctype_end_where_xml_says),
        cmocka_unit_test(an_open_section_hides_no_entry),
        cmocka_unit_test(only_a_link_that_starts_with_a_host_is_left_unresolved),
        cmocka_unit_test(an_episode_that_is_added_to_its_item_is_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
