// However the input is cut into pieces, the reader gives the same records, counts and errors.
// The first byte chooses the options, and the second the size of the pieces.
#include "../unit/reading.h"

#include "key/normal_rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct reader_options options_for(uint8_t choice) {
    static const struct key_options keys[] = {
        {KEY_WHOLE_RECORD, {NULL}, 0, 0}, {KEY_JSON, {"u"}, 0, 0},     {KEY_COLUMN, {"u"}, 0, 0},
        {KEY_COLUMN, {"1"}, 0, 0},        {KEY_COLUMN, {"2"}, 0, 0},   {KEY_COLUMN, {"u"}, ' ', 0},
        {KEY_FIELD, {"-2"}, 0, 0},        {KEY_FIELD, {"2"}, '\t', 0},
    };
    struct reader_options options = {
        .key = keys[choice % COUNT_OF(keys)],
        .raw = choice & 0x08,
        .null_terminated = choice & 0x10,
    };
    options.key.normal_form = choice & 0x20 ? NORMAL_KNOWN : 0;
    return options;
}

static bool same(const struct buffer *a, const struct buffer *b) {
    return span_equal(buffer_span(a), buffer_span(b));
}

// How much of damaged data libzstd lets out depends on how it is fed.
static bool blames_zstd(const struct reading *reading) {
    return reading->reports.size > 0 &&
           memmem(reading->reports.data, reading->reports.size, "zstd", strlen("zstd"));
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

    require(whole.status == READER_END && pieces.status == READER_END, "the input ends");
    require(whole.held <= 215 * MIB, "memory is bounded");
    if (!blames_zstd(&whole) && !blames_zstd(&pieces)) {
        require(same(&whole.keys, &pieces.keys), "the keys are the same");
        require(same(&whole.texts, &pieces.texts), "the texts are the same");
        require(same(&whole.header, &pieces.header), "the header is the same");
        require(same(&whole.reports, &pieces.reports), "the errors are the same");
        require(whole.blank_count == pieces.blank_count, "the blanks are the same");
    }
    reading_free(&whole);
    reading_free(&pieces);
    return 0;
}
