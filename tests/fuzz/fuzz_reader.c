// However the input is cut into pieces, the reader gives the same records, counts and errors.
// The first byte chooses the options, and the second the size of the pieces.
#include "../unit/reading.h"

#include "key/normal.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct reader_options options_for(uint8_t choice) {
    static const struct key_options keys[] = {
        {KEY_WHOLE_RECORD},         {KEY_JSON, {"u"}},        {KEY_JSON, {"0"}},
        {KEY_JSON, {"u", "v"}},     {KEY_COLUMN, {"u"}},      {KEY_COLUMN, {"1"}},
        {KEY_COLUMN, {"2"}},        {KEY_COLUMN, {"u"}, ' '}, {KEY_COLUMN, {"2", "u"}},
        {KEY_JSON, {"."}},          {KEY_FIELD, {"-2"}},      {KEY_FIELD, {"2"}, '\t'},
        {KEY_SITEMAP, {"lastmod"}},
    };
    struct reader_options options = {
        .key = keys[(choice & 0x0f) % COUNT_OF(keys)],
        .raw = choice & 0x40,
        .null_terminated = choice & 0x10,
        .wants_origins = choice & 0x80,
    };
    options.key.normal_form = choice & 0x20 ? NORMAL_KNOWN : 0;
    return options;
}

static bool same(const struct buffer *a, const struct buffer *b) {
    return span_equal(buffer_span(a), buffer_span(b));
}

// Where a library notices damage, and how much it lets out first, depends on how it is fed.
static bool has_library_error(const struct reading *reading) {
    static const char *const causes[] = {"zstd", "cannot read the", "data is cut", "other data"};
    for (size_t i = 0; i < COUNT_OF(causes) && reading->reports.size > 0; i++) {
        if (memmem(reading->reports.data, reading->reports.size, causes[i], strlen(causes[i]))) {
            return true;
        }
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2) {
        return 0;
    }
    struct span input = {(const char *)data + 2, size - 2};
    struct reading whole;
    struct reading pieces;
    read_input(&whole, options_for(data[0]), input, LARGEST_PIECE);
    read_input(&pieces, options_for(data[0]), input, (size_t)data[1] + 1);

    require(whole.is_good && pieces.is_good, "the input ends");
    require(whole.held <= 215 * MIB, "memory is bounded");
    // The width of a table without a header is judged by as many rows as are at hand.
    bool is_sampled = options_for(data[0]).key.source == KEY_COLUMN && whole.header.size == 0;
    if (!is_sampled && (!has_library_error(&whole) || !has_library_error(&pieces))) {
        require(same(&whole.keys, &pieces.keys), "the keys are the same");
        require(same(&whole.texts, &pieces.texts), "the texts are the same");
        require(same(&whole.origins, &pieces.origins), "the origins are the same");
        require(same(&whole.header, &pieces.header), "the header is the same");
        require(same(&whole.reports, &pieces.reports), "the errors are the same");
        require(whole.blank_count == pieces.blank_count, "the blanks are the same");
    }
    reading_free(&whole);
    reading_free(&pieces);
    return 0;
}
