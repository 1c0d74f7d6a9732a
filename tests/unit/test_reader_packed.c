#include "reading_checks.h"

#include <zlib.h>
#include <zstd.h>

// Appends one member or frame. An unfinished one is only flushed, as by a live writer.
typedef void packer(struct buffer *out, struct span text, bool finished);

static void pack_gzip(struct buffer *out, struct span text, bool finished) {
    z_stream stream = {.next_in = (Bytef *)text.data, .avail_in = (uInt)text.size};
    assert_int_equal(deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, 0), Z_OK);
    stream.avail_out = (uInt)deflateBound(&stream, text.size) + 16;
    stream.next_out = (Bytef *)buffer_reserve(out, stream.avail_out);
    assert_true(deflate(&stream, finished ? Z_FINISH : Z_SYNC_FLUSH) >= Z_OK);
    out->size += stream.total_out;
    deflateEnd(&stream);
}

static void pack_zstd(struct buffer *out, struct span text, bool finished) {
    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
    size_t room = ZSTD_compressBound(text.size) + 16;
    ZSTD_inBuffer input = {text.data, text.size, 0};
    ZSTD_outBuffer output = {buffer_reserve(out, room), room, 0};
    assert_int_equal(
        ZSTD_compressStream2(context, &output, &input, finished ? ZSTD_e_end : ZSTD_e_flush), 0);
    out->size += output.pos;
    ZSTD_freeCCtx(context);
}

static packer *const PACKERS[] = {pack_gzip, pack_zstd};

// Also frees the input.
static void check_packed(struct buffer *input, struct expected expected) {
    check_bytes(PLAIN, buffer_span(input), expected);
    buffer_free(input);
}

// Also frees the text.
static void check_round_trip(struct buffer *text, struct expected expected) {
    for (size_t i = 0; i < COUNT_OF(PACKERS); i++) {
        struct buffer input = {0};
        PACKERS[i](&input, buffer_span(text), true);
        check_packed(&input, expected);
    }
    buffer_free(text);
}

TEST(members_are_one_text) {
    for (size_t i = 0; i < COUNT_OF(PACKERS); i++) {
        struct buffer input = {0};
        PACKERS[i](&input, span_of("a\r\nb"), true);
        PACKERS[i](&input, span_of(""), true);
        PACKERS[1 - i](&input, span_of("c\nd"), true);
        buffer_append(&input, "\0\0\0", 3);
        check_packed(&input, EXPECT(.keys = "a|bc|d|"));
    }
}

TEST(skippable_frames_are_skipped) {
    struct span skippable = BYTES("\x5e\x2a\x4d\x18\3\0\0\0x\ny");
    struct buffer input = {0};
    buffer_append(&input, skippable.data, skippable.size);
    pack_zstd(&input, span_of("a\n"), true);
    buffer_append(&input, skippable.data, skippable.size);
    check_packed(&input, EXPECT(.keys = "a|"));
}

TEST(packed_utf16_is_decoded) {
    struct buffer text = {0};
    buffer_append(&text, "\xff\xfex\0\n\0", 6);
    check_round_trip(&text, EXPECT(.keys = "x|"));
}

TEST(text_may_be_far_larger_than_its_file) {
    struct buffer text = {0};
    struct buffer keys = {0};
    append_repeated(&text, "http://example.com/\n", 60000);
    append_repeated(&keys, "http://example.com/|", 60000);
    buffer_append(&keys, "", 1);
    check_round_trip(&text, EXPECT(.keys = keys.data));
    buffer_free(&keys);
}

TEST(a_flushed_line_comes_at_once_and_a_half_line_never) {
    for (size_t i = 0; i < COUNT_OF(PACKERS); i++) {
        struct buffer input = {0};
        PACKERS[i](&input, span_of("a\nb\nhal"), false);
        struct reading reading;
        read_input(&reading, PLAIN, buffer_span(&input), 5);
        assert_int_equal(reading.live_count, 2);
        assert_reading(&reading,
                       EXPECT(.keys = "a|b|", .reports = AT " the compressed data is cut off|"));
        buffer_free(&input);
    }
}

TEST(broken_json_just_before_a_cut_is_reported_once) {
    struct buffer input = {0};
    pack_gzip(&input, span_of("{\"u\":1}\n{\"u\":x"), false);
    check_bytes(KEYED(.source = KEY_JSON, .selectors = {"u"}), buffer_span(&input),
                EXPECT(.keys = "1|", .reports = AT "2: not valid JSON at byte 6|" AT
                                                   " the compressed data is cut off|"));
    buffer_free(&input);
}

TEST(a_cut_anywhere_gives_whole_lines_and_one_error) {
    for (size_t i = 0; i < COUNT_OF(PACKERS); i++) {
        struct buffer input = {0};
        PACKERS[i](&input, span_of("first\nsecond\nthird\nfourth"), true);
        for (size_t size = 4; size < input.size; size++) {
            struct reading reading;
            read_input(&reading, PLAIN, (struct span){input.data, size}, size % 3);
            assert_text(&reading.reports, AT " the compressed data is cut off|");
            assert_in_range(reading.keys.size, 0, strlen("first|second|third|"));
            assert_span(buffer_span(&reading.keys),
                        (struct span){"first|second|third|", reading.keys.size});
            reading_free(&reading);
        }
        buffer_free(&input);
    }
}

TEST(damage_is_an_error) {
    struct buffer input = {0};
    pack_gzip(&input, span_of("a\nb"), true);
    input.data[input.size - 5] ^= 1;
    check_packed(&input, EXPECT(.keys = "a|",
                                .reports = AT " the gzip data is damaged (incorrect data check)|"));

    pack_zstd(&input, span_of("a"), true);
    input.data[input.size - 1] ^= 1;
    check_packed(&input, EXPECT(.reports = AT " the zstd data is damaged "
                                              "(Restored data doesn't match checksum)|"));

    pack_gzip(&input, span_of("a\n"), true);
    buffer_printf(&input, "b\n");
    check_packed(&input,
                 EXPECT(.keys = "a|", .reports = AT " other data follows the compressed data|"));
}

TEST(the_file_after_a_damaged_one_is_read) {
    for (size_t i = 0; i < COUNT_OF(PACKERS); i++) {
        struct buffer input = {0};
        PACKERS[i](&input, span_of("a\nb"), false);
        become_standard_input(make_file(buffer_span(&input)).fd);
        input.size = 0;
        PACKERS[i](&input, span_of("c"), true);
        struct scratch_file file = make_file(buffer_span(&input));
        const char *paths[] = {"-", file.path};
        check_run((struct reader_options){.paths = paths, .path_count = 2},
                  EXPECT(.keys = "a|c|", .reports = AT " the compressed data is cut off|"));
        buffer_free(&input);
    }
}

TEST(a_zstd_window_is_announced_or_refused) {
    struct reading reading;
    read_input(&reading, PLAIN, BYTES("\x28\xb5\x2f\xfd\0\x88\x11\0\0a\n"), 1);
    assert_in_range(reading.held, 128 * MIB, 131 * MIB);
    assert_reading(&reading, EXPECT(.keys = "a|"));

    check_bytes(PLAIN, BYTES("\x28\xb5\x2f\xfd\0\x89\x11\0\0a\n"),
                EXPECT(.reports = AT " unpacking needs more than 128 MiB; "
                                     "pipe the file through zstd -dc --long=31|"));
}

TEST(layers_are_undone_to_a_limit) {
    struct buffer input = {0};
    buffer_printf(&input, "a\nb");
    for (size_t depth = 1; depth <= 9; depth++) {
        struct buffer outer = {0};
        PACKERS[depth % 3 == 0](&outer, buffer_span(&input), true);
        buffer_free(&input);
        input = outer;
        check_bytes(PLAIN, buffer_span(&input),
                    depth <= 8 ? EXPECT(.keys = "a|b|")
                               : EXPECT(.reports = AT " it is packed more than 8 levels deep|"));
    }
    buffer_free(&input);
}

TEST(what_is_not_text_is_named) {
    const struct {
        struct span start;
        const char *report;
    } cases[] = {
        {BYTES("\0bfdup\r\n\x63\0\0\0"),
         AT " it is a bfdedup filter, not text; name it with --local|"},
        {BYTES("SQLite format 3\0\x10\0"),
         AT " it is a SQLite database, not text; pipe a query of it in|"},
        {BYTES("%PDF-1.4\n%\xe2\n"),
         AT " it is a PDF document, not text; extract its links first|"},
        {BYTES("GIF89a\1\0"), AT " it is a GIF image, not text|"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        check_bytes(PLAIN, cases[i].start, EXPECT(.reports = cases[i].report));
        struct buffer text = {0};
        buffer_append(&text, cases[i].start.data, cases[i].start.size);
        check_round_trip(&text, EXPECT(.reports = cases[i].report));
    }
    check(PLAIN, "SQLite format 3\nBZh9\n%PDF-\n", EXPECT(.keys = "SQLite format 3|BZh9|%PDF-|"));
}

static bool may_go_on(void *context) {
    return !context;
}

// Also closes the spool.
static void assert_spool(int fd, struct span expected) {
    assert_true(fd > STDERR_FILENO);
    assert_int_equal(lseek(fd, 0, SEEK_CUR), 0);
    assert_file(&(struct scratch_file){.fd = fd}, expected);
    close(fd);
}

TEST(a_spool_has_the_exact_bytes_of_a_file_or_a_pipe) {
    const struct observer observer = {.may_go_on = may_go_on};
    struct span bytes = BYTES("\0bfdup\r\n\xff\xfe\0");
    struct error error;
    struct scratch_file plain = make_file(bytes);
    int fd = reader_spool(plain.path, &observer, &error);
    assert_true(write_all_at(plain.fd, "x", 1, bytes.size)); // so it is the file itself
    assert_spool(fd, BYTES("\0bfdup\r\n\xff\xfe\0x"));

    struct buffer packed = {0};
    pack_zstd(&packed, bytes, true);
    assert_spool(reader_spool(make_file(buffer_span(&packed)).path, &observer, &error), bytes);
    packed.size--;
    assert_int_equal(reader_spool(make_file(buffer_span(&packed)).path, &observer, &error), -1);
    assert_non_null(strstr(error.message, "cut off"));
    buffer_free(&packed);

    int ends[2];
    assert_int_equal(pipe(ends), 0);
    become_standard_input(ends[0]);
    const struct observer impatient = {.may_go_on = may_go_on, .context = ends};
    assert_int_equal(reader_spool("-", &impatient, &error), -1);
    assert_int_equal(error.kind, ERROR_INTERRUPTED);
    assert_true(write_all(ends[1], bytes.data, bytes.size));
    close(ends[1]);
    assert_spool(reader_spool("-", &observer, &error), bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(members_are_one_text),
        cmocka_unit_test(skippable_frames_are_skipped),
        cmocka_unit_test(packed_utf16_is_decoded),
        cmocka_unit_test(text_may_be_far_larger_than_its_file),
        cmocka_unit_test(a_flushed_line_comes_at_once_and_a_half_line_never),
        cmocka_unit_test(broken_json_just_before_a_cut_is_reported_once),
        cmocka_unit_test(a_cut_anywhere_gives_whole_lines_and_one_error),
        cmocka_unit_test(damage_is_an_error),
        cmocka_unit_test(the_file_after_a_damaged_one_is_read),
        cmocka_unit_test(a_zstd_window_is_announced_or_refused),
        cmocka_unit_test(layers_are_undone_to_a_limit),
        cmocka_unit_test(what_is_not_text_is_named),
        cmocka_unit_test(a_spool_has_the_exact_bytes_of_a_file_or_a_pipe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
