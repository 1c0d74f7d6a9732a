// A normal form is bounded in size and is its own normal form. The first byte chooses the rules.
#include "key/normal.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2) {
        return 0;
    }
    struct normalizer first = {.rules = data[0] & NORMAL_KNOWN};
    struct normalizer second = first;
    struct span text = {(const char *)data + 1, size - 1};
    struct span form = normalize(&first, text);
    if (form.size == 0 || form.size > text.size + NORMAL_MAX_GROWTH ||
        !span_equal(normalize(&second, form), form) ||
        (first.rules == 0 && !span_equal(form, text))) {
        abort();
    }
    normalizer_free(&first);
    normalizer_free(&second);
    return 0;
}
