// JSON records: one a line, pretty-printed, or the elements of a top-level array, in any mixture.
//
// Lines are tried first, as that is quickest. Where one is not a good record, its text is scanned
// as a value that may go on over line ends. If that fails too, the error costs the first line
// alone, or a pretty-printed record its indented lines, and what follows is read afresh.
#include "input/json.h"
#include "input/records.h"

#include <inttypes.h>

// How far the record at the start of the framer's text reaches, whether it is good or broken

static bool starts_with_opener(struct span text) {
    return span_starts_with(text, "{") || span_starts_with(text, "[");
}

enum json_damage {
    JSON_BAD_LINE,  // the fault is in the record's first line
    JSON_CUT_LINE,  // that line lacks its end
    JSON_BAD_BLOCK, // the record is pretty-printed
};

static bool is_lone_bracket(struct span line) {
    line = trim(line);
    return line.size == 1 && starts_with_opener(line);
}

// Whether a whole record stands on the next line, where a cut-off line could swallow it.
static bool has_record_below(const struct framer *framer, struct span text,
                             struct span first_line) {
    struct span below = span_after(text, first_line.size);
    while (below.size > 0 && framer_ends_line(framer, below.data[0])) {
        below = span_after(below, 1);
    }
    struct span line = framer_first_line(framer, below);
    if (line.size == 0 || line.data[0] != text.data[0] ||
        (line.size == below.size && !flow_is_over(framer->flow))) {
        return false;
    }
    line = trim(line);
    struct json_scan scan = json_scan_value(line);
    return scan.outcome == JSON_VALID && scan.size == line.size;
}

// Scans the value, and as much after it as shows that it has ended. Until the text is over,
// JSON_CUT_OFF asks for more. The result does not depend on how the text arrives.
static struct json_scan scan_record(const struct framer *framer, bool is_in_array) {
    struct span text = queue_span(&framer->text);
    struct json_scan scan = json_scan_value(text);
    if (is_in_array) {
        bool may_go_on =
            !starts_with_opener(text) && scan.size == text.size && framer->flow != FLOW_END;
        return may_go_on ? (struct json_scan){JSON_CUT_OFF, text.size} : scan;
    }
    struct span first_line = framer_first_line(framer, (struct span){text.data, scan.size});
    if (first_line.size < scan.size && !is_lone_bracket(first_line) &&
        has_record_below(framer, text, first_line)) {
        return (struct json_scan){JSON_INVALID, first_line.size};
    }
    if (scan.outcome != JSON_VALID) {
        return scan;
    }
    for (size_t i = scan.size; i < text.size; i++) {
        if (framer_ends_line(framer, text.data[i]) || starts_with_opener(span_after(text, i))) {
            return scan;
        }
        if (!is_blank(text.data[i])) {
            return (struct json_scan){JSON_INVALID, i};
        }
    }
    return framer->flow == FLOW_END ? scan : (struct json_scan){JSON_CUT_OFF, text.size};
}

// Words the error of a scan that found no valid record, and will get no more text.
static enum json_damage explain_damage(const struct framer *framer, struct json_scan scan,
                                       struct error *error) {
    struct span text = queue_span(&framer->text);
    text.size = MIN(scan.size + 1, text.size);
    struct span first_line = framer_first_line(framer, text);
    enum json_damage damage = first_line.size > scan.size   ? JSON_BAD_LINE
                              : is_lone_bracket(first_line) ? JSON_BAD_BLOCK
                                                            : JSON_CUT_LINE;
    if (scan.outcome == JSON_CUT_OFF && framer->flow != FLOW_END) {
        fail(error, RECORD_TOO_LONG);
    } else if (scan.outcome != JSON_INVALID || damage == JSON_BAD_LINE) {
        json_explain(scan, error);
    } else if (damage == JSON_CUT_LINE) {
        json_explain((struct json_scan){JSON_CUT_OFF, scan.size}, error);
    } else {
        fail(error, "the record is not valid JSON in line %" PRIu64,
             framer->line_count + framer_count_lines(framer, scan.size) + 1);
    }
    return damage;
}

// Taking records: by lines, by values, or not at all while a broken one is skipped

// How far into an unfinished line to look for the bracket that opens an array.
#define LONGEST_INDENT (4 * KIB)

enum json_mode {
    BY_LINES,
    BY_VALUES,
    SKIPPING_BLOCK, // a broken record that is pretty-printed
};

struct json_text {
    enum json_mode mode;
    bool splits_arrays;

    size_t array_depth;
    uint64_t array_line; // where the outermost began
    size_t indent;       // of the present line
    bool is_past_indent;
    size_t block_indent; // of the line on which the skipped record began
    size_t scanned_size; // of a value whose end has not come

    size_t path_count;
    struct json_path paths[];
};

static void *open_json(struct records *records) {
    size_t count = records->value_count;
    struct json_text *json = allocate(1, sizeof *json + count * sizeof json->paths[0]);
    json->path_count = count;
    for (size_t i = 0; i < count; i++) {
        json_path_parse(records->options->key.selectors[i], &json->paths[i]);
        json->paths[i].allows_null = i > 0;
    }
    // A path that starts with an index says that the records are arrays.
    const char *steps = json->paths[0].steps;
    json->splits_arrays = !parse_digits((struct span){steps, strcspn(steps, ".")}, &(size_t){0});
    return json;
}

static void close_json(void *state) {
    struct json_text *json = state;
    for (size_t i = 0; i < json->path_count; i++) {
        free(json->paths[i].steps);
    }
    free(json);
}

static bool find_field(struct records *records, size_t index, struct span record,
                       struct span *value, struct error *error) {
    struct json_text *json = records->state;
    return json_find(record, &json->paths[index], records_scratch(records), value, error);
}

static void begin_line(struct json_text *json) {
    json->mode = json->array_depth > 0 ? BY_VALUES : BY_LINES;
    json->indent = 0;
    json->is_past_indent = false;
}

// An array may be one line of any length, and so may objects with nothing between them.
static bool must_split_unfinished_line(const struct json_text *json, const struct framer *framer) {
    struct span text = queue_span(&framer->text);
    text = trim((struct span){text.data, MIN(text.size, LONGEST_INDENT)});
    return starts_with_opener(text) && ((text.data[0] == '[' && json->splits_arrays) ||
                                        framer->flow == FLOW_FAILED || framer_is_full(framer));
}

// False if it needs more text.
static bool take_line(struct records *records, struct json_text *json) {
    struct framer *framer = &records->framer;
    struct span line;
    if (!framer_next_line(framer, &line)) {
        json->mode = must_split_unfinished_line(json, framer) ? BY_VALUES : BY_LINES;
        return json->mode == BY_VALUES;
    }
    struct span text = records_trim(records, line, 0);
    bool is_cdxj_header = span_starts_with(text, "!");
    struct error error;
    if (text.size == 0) {
        records->chunk->blank_count++;
    } else if (is_cdxj_header || records_add(records, text, framer->line_count, &error)) {
        return true;
    } else if (starts_with_opener(trim(text))) {
        framer_rewind(framer, framer_place_of(framer, line));
        json->mode = BY_VALUES;
    } else {
        records_reject(records, line, framer->line_count, error.message);
    }
    return true;
}

// False if the character is none of an array's own. An array in an array gives its elements too, as
// when a crawler that was killed has appended to its file again.
static bool take_array_mark(struct json_text *json, const struct framer *framer, char c) {
    if (c == '[' && json->splits_arrays && json->array_depth < JSON_MAX_DEPTH) {
        if (json->array_depth++ == 0) {
            json->array_line = framer->line_count + 1;
        }
        return true;
    }
    if (c == ']' && json->array_depth > 0) {
        json->array_depth--;
        return true;
    }
    return c == ',' && json->array_depth > 0;
}

// Moves to the next value, or outside of an array to the next line. False if it needs more text.
static bool pass_gap(struct json_text *json, struct framer *framer) {
    while (json->mode == BY_VALUES) {
        struct span text = queue_span(&framer->text);
        bool is_bom = span_starts_with(text, UTF8_BOM);
        bool may_be_bom = text.size < strlen(UTF8_BOM) && !flow_is_over(framer->flow) &&
                          memcmp(text.data, UTF8_BOM, text.size) == 0;
        if (text.size == 0 || may_be_bom) {
            return false;
        }
        char c = text.data[0];
        if (framer_ends_line(framer, c)) {
            begin_line(json);
        } else if (is_blank(c)) {
            json->indent += json->is_past_indent ? 0 : 1;
        } else if (!is_bom) {
            json->is_past_indent = true;
            if (!take_array_mark(json, framer, c)) {
                break;
            }
        }
        framer_advance(framer, is_bom ? strlen(UTF8_BOM) : 1);
    }
    return true;
}

static void add_value(struct records *records, size_t size) {
    struct framer *framer = &records->framer;
    uint64_t line = framer->line_count + 1;
    char *start = framer->text.data + framer->text.start;
    framer_advance(framer, size);
    bool has_several_lines = memchr(start, '\n', size) || memchr(start, '\r', size);
    struct span text = {start, has_several_lines ? json_minify(start, size) : size};
    struct error error;
    if (!records_add(records, text, line, &error)) {
        records_reject(records, text, line, error.message);
    }
}

static void reject_value(struct records *records, struct json_text *json, struct json_scan scan) {
    struct framer *framer = &records->framer;
    uint64_t line = framer->line_count + 1;
    struct error error;
    enum json_damage damage = explain_damage(framer, scan, &error);
    bool shares_arrays_line = json->array_depth > 0 && json->array_line == line;
    if (shares_arrays_line && damage == JSON_BAD_LINE) {
        error_append(&error, "%s; the rest of the line is skipped",
                     scan.outcome == JSON_INVALID ? " of an element" : "");
    }
    records_report(records, line, error.message);

    // If the array's "]" is lost with the record, its lack needs no error of its own.
    bool ends_text = scan.outcome == JSON_CUT_OFF && framer->flow == FLOW_END &&
                     (damage == JSON_BAD_BLOCK || framer_count_lines(framer, scan.size - 1) == 0);
    if (ends_text || (shares_arrays_line && damage != JSON_BAD_BLOCK)) {
        json->array_depth = 0;
    }
    json->block_indent = json->indent;
    begin_line(json);
    if (damage == JSON_BAD_BLOCK) {
        json->mode = SKIPPING_BLOCK;
    }
    records->is_skipping = true;
}

// A long value is scanned again only when it has grown by half, or when no more of it is at hand.
static bool is_worth_scanning(const struct json_text *json, const struct framer *framer) {
    size_t size = queue_span(&framer->text).size;
    return size >= json->scanned_size + json->scanned_size / 2 || flow_is_over(framer->flow) ||
           (framer->flow == FLOW_WAIT && size > json->scanned_size) || framer_is_full(framer);
}

// False if it needs more text.
static bool take_value(struct records *records, struct json_text *json) {
    struct framer *framer = &records->framer;
    if (!is_worth_scanning(json, framer)) {
        return false;
    }
    struct json_scan scan = scan_record(framer, json->array_depth > 0);
    if (scan.outcome == JSON_CUT_OFF && framer->flow != FLOW_END && !framer_is_full(framer)) {
        json->scanned_size = scan.size;
        return false;
    }
    json->scanned_size = 0;
    if (scan.outcome == JSON_VALID) {
        add_value(records, scan.size);
    } else {
        reject_value(records, json, scan);
    }
    return true;
}

// The next line is past a broken block. If it starts with the block's closing bracket, that goes
// to the rejects, and the rest of the line is read.
static void end_block(struct records *records, struct json_text *json, size_t indent) {
    struct span text = queue_span(&records->framer.text);
    begin_line(json);
    if (indent == json->block_indent && indent < text.size &&
        (text.data[indent] == '}' || (text.data[indent] == ']' && json->array_depth == 0))) {
        rejects_add(&records->rejects, (struct span){text.data, indent + 1});
        framer_advance(&records->framer, indent + 1);
        json->indent = indent;
        json->is_past_indent = true;
        json->mode = BY_VALUES;
    }
}

// A block goes on while its lines are indented further, or start with a name. False if it needs
// more text.
static bool skip_block_line(struct records *records, struct json_text *json) {
    struct framer *framer = &records->framer;
    struct span text = queue_span(&framer->text);
    if (text.size > 0 && framer_ends_line(framer, text.data[0])) {
        framer_advance(framer, 1);
        return true;
    }
    size_t indent = 0;
    while (indent < text.size && (text.data[indent] == ' ' || text.data[indent] == '\t')) {
        indent++;
    }
    if (indent > json->block_indent || (indent < text.size && text.data[indent] == '"')) {
        records->is_skipping = true;
        return true;
    }
    if (indent == text.size && !framer_is_full(framer)) {
        return false;
    }
    end_block(records, json, indent);
    return true;
}

static bool take_step(struct records *records) {
    struct json_text *json = records->state;
    if (json->mode == SKIPPING_BLOCK) {
        return skip_block_line(records, json);
    }
    if (json->mode == BY_VALUES && !pass_gap(json, &records->framer)) {
        return false;
    }
    return json->mode == BY_LINES ? take_line(records, json) : take_value(records, json);
}

static enum records_status take_json(struct records *records) {
    struct json_text *json = records->state;
    enum records_status status = records_take_steps(records, take_step);
    if (status == RECORDS_NEED_TEXT && records->framer.flow == FLOW_END && json->array_depth > 0) {
        records_report(records, 0, "the JSON array is cut off");
        return RECORDS_GAVE_UP;
    }
    return status;
}

const struct record_format JSON_FORMAT = {open_json, take_json, 0, close_json, find_field};
