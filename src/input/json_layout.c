// JSON records: one a line, pretty-printed, or the elements of a top-level array, in any mixture.
//
// Lines are tried first, as that is quickest. Where one is not a good record, its text is scanned
// as a value that may go on over line ends. If that fails too, the error costs the first line
// alone, or a pretty-printed record its indented lines, and what follows is read afresh.
#include "input/formats.h"
#include "input/json.h"

#include <inttypes.h>

// How far into an unfinished line to look for the bracket that opens an array.
#define LONGEST_INDENT (4 * KIB)

// A scan that is longer than this is not repeated lightly.
#define CHEAP_SCAN_SIZE (64 * KIB)

struct json_text {
    struct records *records;
    struct framer *framer;
    bool splits_arrays;
    size_t array_depth;
    uint64_t array_line; // where the outermost began
    size_t indent;       // of the present line
    bool is_past_indent;
    uint64_t far_fault_line; // where the last long scan failed
    struct json_path paths[KEY_MAX_VALUES];
};

static bool is_opener(int c) {
    return c == '{' || c == '[';
}

// How far the record at the start of the text reaches, whether it is good or broken

static bool is_lone_bracket(struct span line) {
    line = trim(line);
    return line.size == 1 && is_opener(line.data[0]);
}

// Whether a whole record stands on the next line, where a cut-off line could swallow it.
static bool has_record_below(const struct framer *framer, struct span first_line) {
    struct span below = span_after(stream_span(framer->text), first_line.size);
    while (below.size > 0 && framer_ends_line(framer, below.data[0])) {
        below = span_after(below, 1);
    }
    struct span line = framer_first_line(framer, below);
    if (line.size == 0 || line.data[0] != first_line.data[0] ||
        (line.size == below.size && framer->text->flow == FLOW_MORE)) {
        return false;
    }
    line = trim(line);
    struct json_scan scan = json_scan_value(line);
    return scan.outcome == JSON_VALID && scan.size == line.size;
}

static struct json_scan scan_at_hand(const struct json_text *json) {
    struct span text = stream_span(json->framer->text);
    struct json_scan scan = json_scan_value(text);
    if (scan.size == text.size && is_digit(span_end(text)[-1]) &&
        json->framer->text->flow != FLOW_END) {
        return (struct json_scan){JSON_CUT_OFF, text.size}; // a number may go on
    }
    if (json->array_depth > 0) {
        return scan;
    }
    struct span line = framer_first_line(json->framer, (struct span){text.data, scan.size});
    bool is_cut =
        line.size < scan.size && !is_lone_bracket(line) && has_record_below(json->framer, line);
    return is_cut ? (struct json_scan){JSON_INVALID, line.size} : scan;
}

// Follows a long value as it comes, to tell when a scan may find its end.
struct brackets {
    size_t size;
    int depth;
    bool is_in_string;
    uint64_t line_ends;
};

static bool may_have_ended(struct brackets *brackets, struct span text) {
    bool has_sign = false;
    for (; brackets->size < text.size; brackets->size++) {
        char c = text.data[brackets->size];
        brackets->size += brackets->is_in_string && c == '\\';
        brackets->is_in_string ^= c == '"';
        if (!brackets->is_in_string) {
            brackets->depth += is_opener(c) - (c == '}' || c == ']');
            has_sign |= brackets->depth <= 0 && !is_digit(c);
        }
        // A line that is cut off shows it in a string, or by the record on the next line.
        has_sign |=
            (c == '\n' || c == '\r') && (brackets->is_in_string || brackets->line_ends++ < 4);
    }
    return has_sign;
}

// Scans the value, and as much after it as shows that it has ended. The result does not depend on
// how the text arrives, and is JSON_CUT_OFF only if no more can come.
static struct json_scan scan_record(struct json_text *json) {
    const struct stream *text = json->framer->text;
    struct brackets brackets = {0};
    struct json_scan scan = scan_at_hand(json);
    while (scan.outcome == JSON_CUT_OFF && records_read_on(json->records)) {
        if (scan.size < CHEAP_SCAN_SIZE || text->flow != FLOW_MORE || stream_is_full(text) ||
            may_have_ended(&brackets, stream_span(text)) ||
            stream_span(text).size > 4 * scan.size) {
            scan = scan_at_hand(json);
        }
    }
    for (size_t size = scan.size; scan.outcome == JSON_VALID && json->array_depth == 0; size++) {
        int c = records_peek(json->records, size);
        if (c < 0 || framer_ends_line(json->framer, c) || is_opener(c)) {
            break;
        }
        scan = is_blank((char)c) ? scan : (struct json_scan){JSON_INVALID, size};
    }
    return scan;
}

// Broken records

// A block goes on while its lines are indented further, or start with a name. If the next line
// starts with the block's closing bracket, that goes to the rejects too, and the rest is read.
static void skip_block(struct json_text *json, size_t block_indent) {
    struct records *records = json->records;
    for (size_t indent = 0;;) {
        int c = records_peek(records, indent);
        if (indent == 0 && framer_ends_line(json->framer, c)) {
            framer_advance(json->framer, 1);
        } else if (indent > block_indent || c == '"') {
            records_skip_line(records);
            indent = 0;
        } else if (c == ' ' || c == '\t') {
            indent++;
        } else if (indent == block_indent && (c == '}' || (c == ']' && json->array_depth == 0))) {
            rejects_add(&records->rejects,
                        (struct span){stream_span(json->framer->text).data, indent + 1});
            framer_advance(json->framer, indent + 1);
            json->indent = indent;
            json->is_past_indent = true;
            return;
        } else {
            return;
        }
    }
}

static void reject_value(struct json_text *json, struct json_scan scan) {
    struct framer *framer = json->framer;
    struct span text = stream_span(framer->text);
    struct span first_line =
        framer_first_line(framer, (struct span){text.data, MIN(scan.size + 1, text.size)});
    bool is_in_first_line = first_line.size > scan.size;
    bool is_block = !is_in_first_line && is_lone_bracket(first_line);
    uint64_t line = framer->line_count + 1;
    uint64_t fault_line = line + framer_count_lines(framer, scan.size);
    struct error error;
    if (scan.outcome == JSON_CUT_OFF && framer->text->flow != FLOW_END) {
        fail(&error, RECORD_TOO_LONG);
    } else if (scan.outcome == JSON_INVALID && !text.data[scan.size] &&
               records_fear_nul(json->records)) {
        fail(&error, "the line " HOLDS_NUL);
    } else if (scan.outcome != JSON_INVALID || is_in_first_line) {
        json_explain(scan, &error);
    } else if (is_block) {
        fail(&error, "the record is not valid JSON in line %" PRIu64, fault_line);
    } else {
        json_explain((struct json_scan){JSON_CUT_OFF, scan.size}, &error);
    }
    bool shares_arrays_line = json->array_depth > 0 && json->array_line == line;
    if (shares_arrays_line && is_in_first_line) {
        error_append(&error, "%s; the rest of the line is skipped",
                     scan.outcome == JSON_INVALID ? " of an element" : "");
    }
    // Each line of a broken record might start another that fails as far away.
    bool is_far = scan.size > CHEAP_SCAN_SIZE;
    uint64_t last_line = is_far && line < json->far_fault_line ? MAX(fault_line - 1, line) : line;
    json->far_fault_line = is_far ? fault_line : json->far_fault_line;
    if (last_line > line) {
        error_append(&error, "; it goes on to line %" PRIu64, last_line);
    }
    records_report(json->records, line, error.message);

    // If the array's "]" is lost with the record, its lack needs no error of its own.
    bool ends_text = scan.outcome == JSON_CUT_OFF && framer->text->flow == FLOW_END &&
                     (is_block || framer_count_lines(framer, scan.size - 1) == 0);
    if (ends_text || (shares_arrays_line && !is_block)) {
        json->array_depth = 0;
    }
    for (; line <= last_line; line++) {
        records_skip_line(json->records);
    }
    size_t block_indent = json->indent;
    json->indent = 0;
    json->is_past_indent = false;
    if (is_block) {
        skip_block(json, block_indent);
    }
}

// Taking records

static void take_value(struct json_text *json) {
    struct stream *text = json->framer->text;
    struct json_scan scan = scan_record(json);
    records_make_room(json->records);
    if (scan.outcome == JSON_CUT_OFF && text->flow == FLOW_FAILED) {
        framer_advance(json->framer, stream_span(text).size); // why the file ends is the error
    } else if (scan.outcome != JSON_VALID) {
        reject_value(json, scan);
    } else {
        uint64_t line = json->framer->line_count + 1;
        char *start = text->data + text->start;
        framer_advance(json->framer, scan.size);
        bool has_several_lines = memchr(start, '\n', scan.size) || memchr(start, '\r', scan.size);
        struct span value = {start, has_several_lines ? json_minify(start, scan.size) : scan.size};
        struct error error;
        if (!records_add(json->records, value, line, &error)) {
            records_reject(json->records, value, line, error.message);
        }
    }
}

// False if the character is none of an array's own. An array in an array gives its elements too, as
// when a crawler that was killed has appended to its file again.
static bool take_array_mark(struct json_text *json, int c) {
    if (c == '[' && json->splits_arrays && json->array_depth < JSON_MAX_DEPTH) {
        if (json->array_depth++ == 0) {
            json->array_line = json->framer->line_count + 1;
        }
        return true;
    }
    if (c == ']' && json->array_depth > 0) {
        json->array_depth--;
        return true;
    }
    return c == ',' && json->array_depth > 0;
}

// Up to the first line end that is outside of all values.
static void take_values(struct json_text *json) {
    struct records *records = json->records;
    for (int c; (c = records_peek(records, 0)) >= 0;) {
        bool ends_line = framer_ends_line(json->framer, c);
        size_t size = 1;
        if (ends_line) {
            json->indent = 0;
            json->is_past_indent = false;
        } else if (is_blank((char)c)) {
            json->indent += !json->is_past_indent;
        } else if (c == 0xef && records_peek(records, 1) == 0xbb &&
                   records_peek(records, 2) == 0xbf) {
            size = strlen(UTF8_BOM);
        } else {
            json->is_past_indent = true;
            if (!take_array_mark(json, c)) {
                take_value(json);
                ends_line = !json->is_past_indent;
                size = 0;
            }
        }
        framer_advance(json->framer, size);
        if (ends_line && json->array_depth == 0) {
            return;
        }
    }
}

// An array may be one line of any length, and so may objects with nothing between them.
static bool must_split_unfinished_line(const struct json_text *json, const struct stream *text) {
    struct span start = stream_span(text);
    start = trim((struct span){start.data, MIN(start.size, LONGEST_INDENT)});
    return start.size > 0 && is_opener(start.data[0]) &&
           ((start.data[0] == '[' && json->splits_arrays) || text->flow == FLOW_FAILED ||
            stream_is_full(text));
}

static enum step take_line(struct records *records) {
    struct framer *framer = &records->framer;
    struct span line;
    if (!framer_next_line(framer, &line)) {
        return must_split_unfinished_line(records->state, framer->text) ? STEP_DECLINED
                                                                        : STEP_NEEDS_TEXT;
    }
    struct span text = records_trim(records, line, 0);
    bool is_cdxj_header = span_starts_with(text, "!");
    struct error error;
    if (text.size == 0) {
        records->chunk->blank_count++;
    } else if (is_cdxj_header || records_add(records, text, framer->line_count, &error)) {
        return STEP_TAKEN;
    } else if (trim(text).size > 0 && is_opener(trim(text).data[0])) {
        framer_rewind(framer, framer_place_of(framer, line));
        return STEP_DECLINED;
    } else {
        records_reject(records, line, framer->line_count, error.message);
    }
    return STEP_TAKEN;
}

static bool find_field(struct records *records, size_t index, struct span record,
                       struct span *value, struct error *error) {
    struct json_text *json = records->state;
    return json_find(record, &json->paths[index], records_scratch(records), value, error);
}

static void read_json(struct records *records) {
    struct json_text *json = records->state = allocate(1, sizeof *json);
    json->records = records;
    json->framer = &records->framer;
    for (size_t i = 0; i < records->value_count; i++) {
        json_path_parse(records->options->key.selectors[i], &json->paths[i]);
        json->paths[i].allows_words = i > 0;
    }
    // A path that starts with an index says that the records are arrays.
    const char *steps = json->paths[0].steps;
    json->splits_arrays = !parse_digits((struct span){steps, strcspn(steps, ".")}, &(size_t){0});
    while (records_take_lines(records, take_line)) {
        take_values(json);
    }
    if (json->array_depth > 0 && records->framer.text->flow == FLOW_END) {
        records_report(records, 0, "the JSON array is cut off");
    }
    for (size_t i = 0; i < records->value_count; i++) {
        free(json->paths[i].steps);
    }
    free(json);
}

const struct record_format JSON_FORMAT = {read_json, find_field, .copies = true};
