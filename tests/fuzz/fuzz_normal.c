// A normal form is bounded in size and is its own normal form. Three bytes choose the rules.
#include "key/normal.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct normalizer choose_rules(uint32_t choice) {
    if (choice & 0x10000) {
        return (struct normalizer){.rules = choice & (NORMAL_HOST - 1)}; // in revision 1
    }
    return (struct normalizer){.rules = (choice & NORMAL_ALL_RULES) | NORMAL_REVISION_2,
                               .ignored_params = choice & 0x20000 ? "%20&a&b*" : NULL};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 4) {
        return 0;
    }
    struct normalizer first =
        choose_rules(data[0] | (uint32_t)data[1] << 8 | (uint32_t)data[2] << 16);
    struct normalizer second = first;
    struct span text = {(const char *)data + 3, size - 3};
    struct span form = normalize(&first, text);
    assert(form.size > 0 && form.size <= text.size + (first.rules & NORMAL_SYNTAX ? 1 : 0));
    struct span again = normalize(&second, form);
    assert(span_equal(again, form));
    assert((first.rules & NORMAL_ALL_RULES) || first.ignored_params || span_equal(form, text));
    normalizer_free(&first);
    normalizer_free(&second);
    return 0;
}
