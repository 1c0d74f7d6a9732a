#include "key/field.h"

#include "key/text.h"

bool field_choice_parse(const char *selector, char delimiter, struct field_choice *choice) {
    *choice = (struct field_choice){.from_end = selector[0] == '-', .delimiter = delimiter};
    return parse_digits(span_of(selector + choice->from_end), &choice->number) &&
           choice->number > 0;
}

// How many bytes in a row, from `offset`, are separators or are not. The offset counts from the
// end at which the search starts.
static size_t run_length(struct span record, const struct field_choice *choice, size_t offset,
                         bool separators) {
    size_t at = offset;
    for (; at < record.size; at++) {
        char c = record.data[choice->from_end ? record.size - 1 - at : at];
        if ((choice->delimiter ? c == choice->delimiter : is_blank(c)) != separators) {
            break;
        }
    }
    return at - offset;
}

bool field_find(struct span record, const struct field_choice *choice, struct span *field) {
    size_t offset = 0;
    for (size_t number = 1; offset <= record.size; number++) {
        if (!choice->delimiter) {
            offset += run_length(record, choice, offset, true);
        }
        size_t size = run_length(record, choice, offset, false);
        if (number == choice->number) {
            size_t start = choice->from_end ? record.size - offset - size : offset;
            *field = (struct span){record.data + start, size};
            return size > 0 || choice->delimiter;
        }
        offset += size + 1;
    }
    return false;
}
