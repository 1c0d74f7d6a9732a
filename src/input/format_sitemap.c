// Each entry of a sitemap or a feed is a record: its URL. Documents may follow one another, as
// they do after zcat or curl.
#include "input/feed.h"
#include "input/records.h"
#include "key/text.h"

#include <stdlib.h>

#define PIECE_SIZE (64 * KIB) // what the parser gets at a time

struct sitemap {
    XML_Parser parser; // NULL between documents
    struct feed feed;
    bool has_bom;         // which outweighs a declared encoding
    struct place start;   // of the document
    uint64_t parsed_size; // of the document, what no later error can point into

    struct buffer entries;
    size_t taken_size;
    bool has_failed; // to be reported after those entries
    struct error failure;
    uint64_t failure_line;
};

static void *open_sitemap(struct records *records) {
    input_memory_raise(records->memory, MEMORY_FOR_FORMAT,
                       XML_MAX_MEMORY + 2 * FEED_MAX_ENTRIES_SIZE);
    return allocate(1, sizeof(struct sitemap));
}

static void end_document(struct sitemap *sitemap) {
    XML_ParserFree(sitemap->parser);
    sitemap->parser = NULL;
    sitemap->has_bom = false;
    feed_free(&sitemap->feed);
}

static void close_sitemap(void *state) {
    struct sitemap *sitemap = state;
    end_document(sitemap);
    buffer_free(&sitemap->entries);
    free(sitemap);
}

static struct place kept_text(const struct records *records, const void *state) {
    const struct sitemap *sitemap = state;
    return sitemap->parser ? (struct place){.offset = sitemap->start.offset + sitemap->parsed_size}
                           : framer_next_place(&records->framer);
}

// XML allows nothing before its declaration, but servers often send blank lines. False if the
// document has not come yet.
static bool pass_blanks(struct sitemap *sitemap, struct framer *framer) {
    for (struct span text; (text = queue_span(&framer->text)).size > 0;) {
        enum sniff bom = sniff_prefix(text, span_of(UTF8_BOM));
        if (bom != SNIFF_YES && !is_blank(text.data[0])) {
            return bom == SNIFF_NO || flow_is_over(framer->flow);
        }
        sitemap->has_bom |= bom == SNIFF_YES;
        framer_advance(framer, bom == SNIFF_YES ? strlen(UTF8_BOM) : 1);
    }
    return false;
}

static void begin_document(struct records *records, struct sitemap *sitemap) {
    sitemap->start = framer_next_place(&records->framer);
    sitemap->parsed_size = 0;
    sitemap->failure_line = sitemap->start.lines_before + 1;
    char first = queue_span(&records->framer.text).data[0];
    bool may_be_utf16 = first == '\xff' || first == '\xfe' || first == 0; // with -z or --raw
    if (first != '<' && !may_be_utf16) {
        fail(&sitemap->failure, "%s",
             sitemap->feed.has_ended ? "other data follows the XML"
                                     : "not XML; a plain list of URLs needs no --sitemap");
    } else if (!(sitemap->parser = xml_parser_new(records->is_transcoded || sitemap->has_bom))) {
        fail(&sitemap->failure, "no memory for XML");
    } else {
        bool wants_dates = records->options->key.selectors[0] != NULL;
        feed_init(&sitemap->feed, sitemap->parser, wants_dates, &sitemap->entries);
    }
    sitemap->has_failed = !sitemap->parser;
}

// XML has that word only in capitals, and a server's error page seldom does.
static bool is_html(const struct sitemap *sitemap, const struct framer *framer) {
    if (sitemap->parsed_size > 0) {
        return false;
    }
    const char *end = span_end(queue_span(&framer->text));
    return span_starts_with(span_between(framer_text_at(framer, sitemap->start), end), "<!doctype");
}

// What the parser refuses after the root's end may be the start of the next document.
static void handle_stop(struct sitemap *sitemap, struct framer *framer) {
    XML_Parser parser = sitemap->parser;
    uint64_t line = sitemap->start.lines_before + XML_GetCurrentLineNumber(parser);
    if (sitemap->feed.has_ended && XML_GetErrorCode(parser) != XML_ERROR_NO_MEMORY) {
        XML_Index index = XML_GetCurrentByteIndex(parser);
        uint64_t size = MAX((uint64_t)MAX(index, 0), sitemap->parsed_size);
        framer_rewind(framer, (struct place){sitemap->start.offset + size, line - 1});
    } else {
        sitemap->has_failed = true;
        sitemap->failure_line = line;
        sitemap->failure = sitemap->feed.refusal;
        if (is_html(sitemap, framer)) {
            fail(&sitemap->failure, "not a sitemap, RSS or Atom: it is an HTML page");
        } else if (XML_GetErrorCode(parser) != XML_ERROR_ABORTED) {
            xml_explain(parser, &sitemap->failure);
        }
    }
    end_document(sitemap);
}

// False if it needs more text.
static bool parse_piece(struct sitemap *sitemap, struct framer *framer) {
    struct span piece = framer_take_piece(framer, PIECE_SIZE);
    bool is_last = piece.size == 0;
    if (is_last && !flow_is_over(framer->flow)) {
        return false;
    }
    if (XML_Parse(sitemap->parser, piece.data, (int)piece.size, is_last) != XML_STATUS_OK) {
        handle_stop(sitemap, framer);
    } else if (is_last) {
        end_document(sitemap);
    } else if (XML_GetCurrentByteIndex(sitemap->parser) >= 0) {
        sitemap->parsed_size = (uint64_t)XML_GetCurrentByteIndex(sitemap->parser);
    }
    return true;
}

static void take_entries(struct records *records, struct sitemap *sitemap) {
    while (sitemap->taken_size < sitemap->entries.size && records_have_room(records)) {
        const char *at = sitemap->entries.data + sitemap->taken_size;
        struct feed_entry entry;
        memcpy(&entry, at, sizeof entry);
        struct span url = {at + sizeof entry, entry.url_size};
        struct span date = {span_end(url), entry.date_size};
        sitemap->taken_size += sizeof entry + url.size + date.size;
        uint64_t line = sitemap->start.lines_before + entry.line;
        if (entry.fault) {
            records_report(records, line, entry.fault);
        } else {
            struct span key = key_make_of_pair(records->key_maker, url, date);
            records_add_keyed(records, (struct record){url, key}, line);
        }
    }
}

static enum records_status take_sitemap(struct records *records, void *state) {
    struct sitemap *sitemap = state;
    struct framer *framer = &records->framer;
    if (sitemap->taken_size < sitemap->entries.size) {
        take_entries(records, sitemap);
        return RECORDS_MORE;
    }
    sitemap->entries.size = sitemap->taken_size = 0;
    // In a file that ends early, that is the cause to report.
    if (sitemap->has_failed && framer->flow == FLOW_FAILED) {
        return RECORDS_NEED_TEXT;
    }
    if (sitemap->has_failed) {
        records_report(records, sitemap->failure_line, sitemap->failure.message);
        return RECORDS_GAVE_UP;
    }
    if (sitemap->parser) {
        return parse_piece(sitemap, framer) ? RECORDS_MORE : RECORDS_NEED_TEXT;
    }
    if (!pass_blanks(sitemap, framer)) {
        return RECORDS_NEED_TEXT;
    }
    begin_document(records, sitemap);
    return RECORDS_MORE;
}

const struct record_format SITEMAP_FORMAT = {open_sitemap, take_sitemap, kept_text, close_sitemap};
