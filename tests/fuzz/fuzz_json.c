// A value fits its scratch space, is the same one level deeper, and is not found in a cut record.
#include "base/buffer.h"
#include "base/memory.h"
#include "input/json.h"

#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// Appends a copy of the value, or else of the message.
static bool find(struct span record, const char *selector, struct buffer *result) {
    struct json_path path;
    json_path_parse(selector, &path);
    char *scratch = allocate(record.size, 1);
    struct span value;
    struct error error;
    bool found = json_find(record, &path, scratch, &value, &error);
    value = found ? value : span_of(error.message);
    buffer_printf(result, "%.*s", (int)value.size, value.data);
    free(scratch);
    free(path.steps);
    return found;
}

static void check_found(struct span record, const char *deeper_path, const struct buffer *value) {
    struct buffer wrapped = {0};
    struct buffer again = {0};
    buffer_printf(&wrapped, "[0,%.*s]", (int)record.size, record.data);
    bool agrees = find(buffer_span(&wrapped), deeper_path, &again)
                      ? span_equal(buffer_span(&again), buffer_span(value))
                      : strstr(again.data, "deeper") != NULL;
    wrapped.size--;
    if (!agrees || find(buffer_span(&wrapped), deeper_path, &again)) {
        abort();
    }
    buffer_free(&wrapped);
    buffer_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const paths[][2] = {{"u", "1.u"}, {"0", "1.0"}, {"u.1.u", "1.u.1.u"}};
    struct span record = {(const char *)data, size};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        struct buffer value = {0};
        // Fields before an object cannot stand in an array.
        if (find(record, paths[i][0], &value) && (data[0] == '{' || data[0] == '[')) {
            check_found(record, paths[i][1], &value);
        }
        buffer_free(&value);
    }

    char *selector = copy_text(record.data, size);
    struct json_path path;
    json_path_parse(selector, &path);
    free(path.steps);
    free(selector);
    return 0;
}
