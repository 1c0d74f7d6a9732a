// Each line is a record. It is compared whole, or by the fields that --field names, which are found
// as awk finds them or, with a delimiter, as cut does.
#include "base/simd.h"
#include "input/formats.h"

// A delimiter of 0 stands for any run of blanks.
static bool is_separator(char c, char delimiter) {
    return delimiter ? c == delimiter : is_blank(c);
}

static uint32_t find_separators(const char *at, char delimiter) {
    simd_bytes bytes = simd_load(at);
    return simd_mask(delimiter ? bytes == (unsigned char)delimiter
                               : (bytes == ' ') | ((bytes >= '\t') & (bytes <= '\r')));
}

static struct span first_field(struct span text, char delimiter) {
    size_t size = 0;
    for (; size + SIMD_WIDTH <= text.size; size += SIMD_WIDTH) {
        uint32_t found = find_separators(text.data + size, delimiter);
        if (found) {
            return (struct span){text.data, size + (size_t)__builtin_ctz(found)};
        }
    }
    while (size < text.size && !is_separator(text.data[size], delimiter)) {
        size++;
    }
    return (struct span){text.data, size};
}

static struct span last_field(struct span text, char delimiter) {
    size_t start = text.size;
    while (start >= SIMD_WIDTH && !find_separators(text.data + start - SIMD_WIDTH, delimiter)) {
        start -= SIMD_WIDTH;
    }
    while (start > 0 && !is_separator(text.data[start - 1], delimiter)) {
        start--;
    }
    return span_after(text, start);
}

static bool find_field(struct records *records, size_t index, struct span rest, struct span *field,
                       struct error *error) {
    char delimiter = records->options->key.delimiter;
    const char *selector = records->options->key.selectors[index];
    bool from_end = selector[0] == '-';
    size_t wanted = key_field_number(selector);
    for (size_t number = 0;;) {
        *field = from_end ? last_field(rest, delimiter) : first_field(rest, delimiter);
        // A run of blanks has no empty fields in it.
        if ((field->size > 0 || delimiter) && ++number == wanted) {
            return true;
        }
        if (field->size == rest.size) {
            return fail(error, "no field %s", selector);
        }
        rest.data += from_end ? 0 : field->size + 1;
        rest.size -= field->size + 1;
    }
}

static enum step take_keyed_lines(struct records *records) {
    struct framer *framer = &records->framer;
    struct span lines[RECORDS_PER_CHUNK];
    uint64_t number = framer->line_count;
    size_t count = framer_split(framer, lines, COUNT_OF(lines) - records->chunk->count);
    for (const struct span *line = lines; line < lines + count; line++, number++) {
        if (!records_have_room(records)) {
            framer_rewind(framer, (struct place){framer_place_of(framer, *line).offset, number});
            break;
        }
        struct span text = records_trim(records, *line, records->options->key.delimiter);
        struct error error;
        records->chunk->blank_count += text.size == 0;
        if (text.size > 0 && !records_add(records, text, number + 1, &error)) {
            records_reject(records, *line, number + 1, error.message);
        }
    }
    return count > 0 ? STEP_TAKEN : STEP_NEEDS_TEXT;
}

// The hot path, for lines that are their own keys.
static enum step take_plain_lines(struct records *records) {
    if (records_fear_nul(records)) {
        return take_keyed_lines(records);
    }
    struct chunk *chunk = records->chunk;
    struct span lines[RECORDS_PER_CHUNK];
    size_t line_count = framer_split(&records->framer, lines, COUNT_OF(lines) - chunk->count);
    bool trims = records->framer.ending == ENDS_IN_CR_OR_LF;
    size_t count = chunk->count;
    for (size_t i = 0; i < line_count; i++) {
        struct span text = trims ? trim(lines[i]) : lines[i];
        chunk->records[count] = (struct record){text, text};
        count += text.size > 0; // the next line overwrites a blank one
    }
    for (size_t i = chunk->count; i < count && records->chooses_sites; i++) {
        records->urls[records->url_count++] = chunk->records[i].text;
    }
    chunk->blank_count += line_count - (count - chunk->count);
    chunk->count = count;
    return line_count > 0 ? STEP_TAKEN : STEP_NEEDS_TEXT;
}

static void read_lines(struct records *records) {
    bool are_plain = records->value_count == 0 && !normalizer_is_on(&records->normalizer) &&
                     !records->options->wants_origins;
    records_take_lines(records, are_plain ? take_plain_lines : take_keyed_lines);
}

const struct record_format LINE_FORMAT = {.read = read_lines, .find = find_field};
