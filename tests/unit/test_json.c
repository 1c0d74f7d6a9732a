#include "reading_checks.h"

#include "input/json.h"

#include <json-c/json.h>

#define JSON(path) KEYED(.source = KEY_JSON, .selectors = {(path)})

static bool find(struct span record, const char *selector, char *scratch, struct span *value,
                 struct error *error) {
    struct json_path path;
    assert_true(json_path_parse(selector, &path));
    bool found = json_find(record, &path, scratch, value, error);
    free(path.steps);
    return found;
}

static void check_value(const char *path, const char *record, const char *value) {
    struct buffer keys = {0};
    buffer_printf(&keys, "%s|", value);
    check(JSON(path), record, EXPECT(.keys = keys.data));
    buffer_free(&keys);
}

static void check_error(const char *path, const char *record, const char *cause) {
    struct buffer reports = {0};
    buffer_printf(&reports, AT "1: %s|", cause);
    check(JSON(path), record, EXPECT(.reports = reports.data));
    buffer_free(&reports);
}

TEST(the_value_is_compared_and_the_record_printed) {
    check(JSON("u"), "{\"t\":1,\"u\":\"a\"}\r\n\n { \"u\" : \"a\", \"t\": 2 }",
          EXPECT(.keys = "a|a|", .texts = "{\"t\":1,\"u\":\"a\"}|{ \"u\" : \"a\", \"t\": 2 }|",
                 .blank_count = 1));
}

TEST(paths_lead_through_objects_and_arrays) {
    const char *record = "{\"u\":\"top\",\"r\":{\"x\":{\"u\":\"deep\"},\"u\":\"in\"},"
                         "\"l\":[{\"u\":-1.5e3},[true]],\"a.b\":\"flat\",\"\\u006b\":\"escaped\"}";
    check_value("u", record, "top");
    check_value("r.u", record, "in");
    check_value(".r.x.u", record, "deep");
    check_value("l.0.u", record, "-1.5e3");
    check_error("l[1][0]", record, "field \"l.1.0\" is true");
    check_error("u", "{\"u\":false}", "field \"u\" is false");
    check_value("a.b", record, "flat");
    check_value("k", record, "escaped");
    check_value(".[1]", "[\"a\",\"b\"]", "b");
    check_value("u", "{\"u\":\"a\",\"u\":\"b\"}", "b");
}

TEST(escapes_are_decoded) {
    check_value("u", "{\"u\":\"a?x=1\\u0026y=2\\/\\\"\\\\\\tz\"}", "a?x=1&y=2/\"\\\tz");
    check_value("u", "{\"u\":\"\\u00E9\\u20ac\\ud83d\\ude00\"}",
                "\xc3\xa9\xe2\x82\xac\xf0\x9f\x98\x80");
    check_value("u", "{\"u\":\"\\ud83d\\u0041\\ude00\xff\"}", "\xed\xa0\xbd\x41\xed\xb8\x80\xff");
}

TEST(a_record_without_a_value_names_the_cause) {
    check_error("u", "{\"x\":{\"u\":\"a\"},\"uu\":1}", "no field \"u\"");
    check_error("u.v", "{\"u\":\"a\"}", "no field \"u.v\"");
    check_error("url", "{\"URL\":\"a\"}", "no field \"url\"; the record has \"URL\"");
    check_error("u", "{\"u\":null}", "field \"u\" is null");
    check_error("u", "{\"x\":[Infinity,-Infinity],\"u\":NaN}", "field \"u\" is NaN");
    check_error("u", "{\"u\":\" \"}", "field \"u\" is empty");
    check_error("u", "{\"u\":{}}", "field \"u\" is an object; name one of its fields");
    check_error("u", "{\"u\":[1]}", "field \"u\" is an array; its first item is \"u.0\"");
    check_error("[0]", "[[1],[2]]",
                "field \"0\" is an array; if each such array is a record, put one on a line, as jq "
                "-c '.[]' does");
    check_error("u", "{", "JSON record is cut off");
    check_error("u", "{\"u\":1} x", "not valid JSON at byte 9");
}

TEST(the_records_after_an_error_are_handled) {
    check(JSON("u"), "{\"u\":\"a\",\"b\n{}\n{\"u\":\"c\"}\n",
          EXPECT(.keys = "c|", .reports = AT "1: JSON record is cut off|" AT "2: no field \"u\"|"));
}

static const char *failure_of(struct span record) {
    static struct error error;
    struct buffer scratch = {0};
    struct span value;
    bool found = find(record, "u", buffer_reserve(&scratch, record.size), &value, &error);
    buffer_free(&scratch);
    return found ? "" : error.message;
}

TEST(a_cut_anywhere_is_seen) {
    const char *record = "{\"u\":\"a\\u00e9\\n\", \"b\":[-1.5e+3,true,false,null,{}]}";
    for (size_t size = 2; size < strlen(record); size++) {
        assert_string_equal(failure_of((struct span){record, size}), "JSON record is cut off");
    }
}

TEST(the_whole_record_must_be_valid) {
    static const char *const values[] = {
        "01",   "1.",    ".5",      "+1",    "1e",  "-",       "tru",       "Inf",    "'a'", "[1,]",
        "[,1]", "[1 2]", "{\"a\"}", "{a:1}", "[1}", "\"\\x\"", "\"\\u12\"", "\"\t\"", "1,",  "",
    };
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        struct buffer record = {0};
        buffer_printf(&record, "{\"u\":1,\"x\":%s}", values[i]);
        assert_non_null(strstr(failure_of(buffer_span(&record)), "not valid JSON"));
        buffer_free(&record);
    }
}

TEST(depth_is_limited) {
    static const size_t depths[] = {JSON_MAX_DEPTH, JSON_MAX_DEPTH + 1, 1000000};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        struct buffer record = {0};
        buffer_printf(&record, "{\"u\":1,\"x\":");
        append_repeated(&record, "[", depths[i] - 1);
        append_repeated(&record, "]", depths[i] - 1);
        buffer_printf(&record, "}");
        assert_string_equal(failure_of(buffer_span(&record)),
                            i == 0 ? "" : "JSON is nested deeper than 256 levels");
        buffer_free(&record);
    }
}

TEST(a_record_of_megabytes_is_read) {
    struct buffer record = {0};
    buffer_printf(&record, "{\"body\":[");
    append_repeated(&record, "\"<a href=\\\"x\\\">\\n\",", 200000);
    buffer_printf(&record, "0],\"request\":{\"endpoint\":\"a\"}}");
    check_value("request.endpoint", record.data, "a");
    buffer_free(&record);
}

static void add_random_string(struct buffer *record, uint64_t *seed) {
    static const char *const pieces[] = {"http://example.com/",
                                         "a",
                                         " ",
                                         "\\\"",
                                         "\\\\",
                                         "\\/",
                                         "\\b",
                                         "\\u0000",
                                         "\\u00e9",
                                         "\xc3\xa9",
                                         "\\uD83D\\ude00",
                                         "}",
                                         ","};
    buffer_printf(record, "\"");
    for (size_t count = random_below(seed, 6); count > 0; count--) {
        buffer_printf(record, "%s", RANDOM_ITEM(seed, pieces));
    }
    buffer_printf(record, "\"");
}

// NOLINTNEXTLINE(misc-no-recursion)
static void add_random_value(struct buffer *record, uint64_t *seed, size_t depth) {
    static const char *const names[] = {"\"a\":", "\"\\u0062\" : ", "\"ab\":"};
    static const char *const scalars[] = {"null", "true", "-0.5E-2", "17"};
    size_t kind = depth == 0 ? random_below(seed, 2) : depth > 2 ? 2 : random_below(seed, 4);
    if (kind == 2) {
        add_random_string(record, seed);
    } else if (kind == 3) {
        buffer_printf(record, "%s", RANDOM_ITEM(seed, scalars));
    } else {
        buffer_printf(record, "%c", "{["[kind]);
        for (size_t i = 0, count = random_below(seed, 4); i < count; i++) {
            buffer_printf(record, "%s%s", i > 0 ? ",\t" : "", kind == 0 ? names[i] : " ");
            add_random_value(record, seed, depth + 1);
        }
        buffer_printf(record, "%c", "}]"[kind]);
    }
}

// Tells whether the path led to a value.
static bool compare_with_json_c(const struct buffer *record, const char *path,
                                const char *pointer) {
    json_object *root = json_tokener_parse(record->data);
    json_object *theirs = NULL;
    assert_non_null(root);
    bool has_value = json_pointer_get(root, pointer, &theirs) == 0 && theirs &&
                     !json_object_is_type(theirs, json_type_boolean) &&
                     !json_object_is_type(theirs, json_type_object) &&
                     !json_object_is_type(theirs, json_type_array);

    struct buffer scratch = {0};
    struct span ours;
    struct error error;
    char *room = buffer_reserve(&scratch, record->size);
    assert_int_equal(find(buffer_span(record), path, room, &ours, &error), has_value);
    if (has_value) {
        struct span text = span_of(json_object_get_string(theirs));
        if (json_object_is_type(theirs, json_type_string)) {
            text.size = (size_t)json_object_get_string_len(theirs);
        }
        assert_span(ours, text);
    }
    buffer_free(&scratch);
    json_object_put(root);
    return has_value;
}

TEST(values_agree_with_json_c) {
    static const char *const paths[][2] = {
        {"a", "/a"},     {"b", "/b"},       {"1", "/1"},
        {"a.b", "/a/b"}, {"ab.0", "/ab/0"}, {"0.a.1", "/0/a/1"},
    };
    uint64_t seed = 1;
    size_t value_count = 0;
    struct buffer record = {0};
    for (int round = 0; round < 6500; round++) {
        record.size = 0;
        add_random_value(&record, &seed, 0);
        for (size_t i = 0; i < COUNT_OF(paths); i++) {
            value_count += compare_with_json_c(&record, paths[i][0], paths[i][1]);
        }
    }
    assert_true(value_count > 2000);
    buffer_free(&record);
}

// The converse does not hold, since json-c lets some faults pass.
TEST(what_json_c_refuses_is_refused) {
    static const char typos[] = "{}[]\",:\\ x0-.e";
    uint64_t seed = 2;
    size_t refused_count = 0;
    struct buffer record = {0};
    for (int round = 0; round < 20000; round++) {
        record.size = 0;
        add_random_value(&record, &seed, 0);
        char typo = typos[random_below(&seed, strlen(typos))];
        record.data[random_below(&seed, record.size)] = typo;
        enum json_tokener_error status;
        json_object_put(json_tokener_parse_verbose(record.data, &status));
        if (status != json_tokener_success) {
            assert_non_null(strstr(failure_of(buffer_span(&record)), "JSON"));
            refused_count++;
        }
    }
    assert_true(refused_count > 5000);
    buffer_free(&record);
}

TEST(a_known_shape_changes_no_result) {
    static const char typos[] = "{}[]\",:\\ \t\n\x01x01-.eab";
    uint64_t seed = 3;
    size_t match_count = 0;
    struct buffer record = {0};
    char scratch[2][4096];
    for (int round = 0; round < 5000; round++) {
        record.size = 0;
        add_random_value(&record, &seed, 0);
        const char *selector = round % 2 ? "b" : "0.a";
        struct json_path path;
        json_path_parse(selector, &path);
        struct span values[2];
        struct error errors[2];
        bool has_shape = json_find(buffer_span(&record), &path, scratch[0], values, errors);
        for (int typo = 0; has_shape && typo < 20; typo++) {
            size_t place = random_below(&seed, record.size);
            char old = record.data[place];
            record.data[place] = typos[random_below(&seed, strlen(typos))];
            size_t scan_count = path.scan_count;
            bool found = json_find(buffer_span(&record), &path, scratch[0], values, errors);
            match_count += found && path.scan_count == scan_count;
            assert_int_equal(
                found, find(buffer_span(&record), selector, scratch[1], values + 1, errors + 1));
            assert_span(found ? values[0] : span_of(errors[0].message),
                        found ? values[1] : span_of(errors[1].message));
            record.data[place] = old;
        }
        free(path.steps);
    }
    assert_true(match_count > 1000);
    buffer_free(&record);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_value_is_compared_and_the_record_printed),
        cmocka_unit_test(paths_lead_through_objects_and_arrays),
        cmocka_unit_test(escapes_are_decoded),
        cmocka_unit_test(a_record_without_a_value_names_the_cause),
        cmocka_unit_test(the_records_after_an_error_are_handled),
        cmocka_unit_test(a_cut_anywhere_is_seen),
        cmocka_unit_test(the_whole_record_must_be_valid),
        cmocka_unit_test(depth_is_limited),
        cmocka_unit_test(a_record_of_megabytes_is_read),
        cmocka_unit_test(values_agree_with_json_c),
        cmocka_unit_test(what_json_c_refuses_is_refused),
        cmocka_unit_test(a_known_shape_changes_no_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
