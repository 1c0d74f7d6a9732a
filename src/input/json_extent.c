#include "input/json_extent.h"

#include "input/records.h"
#include "key/json.h"
#include "key/text.h"

#include <inttypes.h>

static bool is_lone_bracket(struct span line) {
    line = trim(line);
    return line.size == 1 && is_json_opener(line.data[0]);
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

struct json_scan json_extent_scan(const struct framer *framer, bool is_in_array) {
    struct span text = queue_span(&framer->text);
    struct json_scan scan = json_scan_value(text);
    if (is_in_array) {
        bool may_go_on =
            !is_json_opener(text.data[0]) && scan.size == text.size && framer->flow != FLOW_END;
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
        if (framer_ends_line(framer, text.data[i]) || is_json_opener(text.data[i])) {
            return scan;
        }
        if (!is_blank(text.data[i])) {
            return (struct json_scan){JSON_INVALID, i};
        }
    }
    return framer->flow == FLOW_END ? scan : (struct json_scan){JSON_CUT_OFF, text.size};
}

enum json_damage json_extent_explain(const struct framer *framer, struct json_scan scan,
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
