// --sitemap gives the same records, errors and hints however its input is cut into pieces, and no
// title costs a link. The first byte chooses the options, and the second the size of the pieces.
#include "../unit/reading.h"

#include "key/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct reader_options options_for(uint8_t choice) {
    static const char *const lists[] = {NULL, "id", "enclosure", "lastmod,id"};
    return (struct reader_options){
        .key = {KEY_SITEMAP, {lists[choice % COUNT_OF(lists)]}, .keeps_feeds_apart = choice & 4},
        .wants_origins = true,
    };
}

static bool same(const struct buffer *a, const struct buffer *b) {
    return span_equal(buffer_span(a), buffer_span(b));
}

static void check_pieces(struct reader_options options, struct span text, size_t piece_size) {
    // A first blank keeps the text from being taken for compressed data.
    struct buffer input = {0};
    buffer_append(&input, " \n", 2);
    buffer_append(&input, text.data, text.size);
    struct reading whole;
    struct reading pieces;
    read_input(&whole, options, buffer_span(&input), 0);
    read_input(&pieces, options, buffer_span(&input), piece_size);
    require(whole.is_good && pieces.is_good, "the input ends");
    require(whole.texts.size == 0 || !span_has(buffer_span(&whole.texts), '\n'), "a URL is a line");
    require(same(&whole.keys, &pieces.keys), "the keys are the same");
    require(same(&whole.origins, &pieces.origins), "the URLs and their lines are the same");
    require(same(&whole.reports, &pieces.reports), "the errors are the same");
    require(same(&whole.hints, &pieces.hints), "the hints are the same");
    reading_free(&whole);
    reading_free(&pieces);
    buffer_free(&input);
}

static void check_title(struct reader_options options, struct span text) {
    struct buffer input = {0};
    buffer_printf(&input, "<rss><item><title>");
    for (size_t i = 0; i < text.size; i++) {
        buffer_append(&input, text.data[i] == '<' ? "< " : &text.data[i],
                      1 + (text.data[i] == '<'));
    }
    buffer_printf(&input, "</title><link>a&amp;</link></item><item><link>b</link></item></rss>");
    struct reading reading;
    read_input(&reading, options, buffer_span(&input), 0);
    require(span_equal(buffer_span(&reading.texts), span_of("a&|b|")) && reading.error_count == 0,
            "a title costs nothing");
    reading_free(&reading);
    buffer_free(&input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size >= 2) {
        struct span text = {(const char *)data + 2, size - 2};
        check_pieces(options_for(data[0]), text, (size_t)data[1] + 1);
        check_title(options_for(data[0]), text);
    }
    return 0;
}
