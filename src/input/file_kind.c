#include "input/file_kind.h"

#define MAGIC(literal) .magic = {literal, sizeof(literal) - 1}
#define UNPACK_FIRST .advice = "unpack it first"
#define SAVE_AS_CSV .advice = "save it as CSV"

static const struct file_kind TEXT = {PACKING_NONE, .name = "text"};
static const struct file_kind TAR = {PACKING_TAR, .name = "tar"};

// The first that fits wins.
static const struct file_kind KINDS[] = {
    {PACKING_GZIP, "gzip", MAGIC("\x1f\x8b\x08")},
    {PACKING_ZSTD, "zstd", MAGIC("\x28\xb5\x2f\xfd")},
    {PACKING_ZSTD, "zstd", MAGIC("P*M\x18"), .loose_byte = 1}, // a skippable frame
    {PACKING_XZ, "xz", MAGIC("\3757zXZ\0")},
    {PACKING_BZIP2, "bzip2", MAGIC("BZh01AY&SY"), .loose_byte = 4},
    {PACKING_BZIP2, "bzip2", MAGIC("BZh0\x17rE8P\x90"), .loose_byte = 4},
    {PACKING_LZ4, "lz4", MAGIC("\x04\x22\x4d\x18")},
    {PACKING_LZ4, "lz4", MAGIC("\x02\x21\x4c\x18")},
    {PACKING_ZIP, "zip", MAGIC(ZIP_MEMBER_MAGIC)},
    {PACKING_ZIP, "zip", MAGIC("PK\5\6")},
    {PACKING_ZIP, "zip", MAGIC("PK\7\10")}, // split, perhaps in one part

    {PACKING_NOT_TEXT, "a bfdedup filter", MAGIC("\0bfdup\r\n"), .advice = "name it with --local"},
    {PACKING_NOT_TEXT, "a SQLite database", MAGIC("SQLite format 3\0"),
     .advice = "pipe a query of it in"},
    {PACKING_NOT_TEXT, "a PDF document", MAGIC("%PDF-"), .advice = "extract its links first"},
    {PACKING_NOT_TEXT, "a Parquet table", MAGIC("PAR1\x15"), SAVE_AS_CSV},
    {PACKING_NOT_TEXT, "an Office document", MAGIC("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
     SAVE_AS_CSV},
    {PACKING_NOT_TEXT, "a 7z archive", MAGIC("7z\xbc\xaf\x27\x1c"), UNPACK_FIRST},
    {PACKING_NOT_TEXT, "a RAR archive", MAGIC("Rar!\x1a\x07"), UNPACK_FIRST},
    {PACKING_NOT_TEXT, "an lzip file", MAGIC("LZIP\x01"), UNPACK_FIRST},
    {PACKING_NOT_TEXT, "an lzma file", MAGIC("]\0\0"), UNPACK_FIRST},
    {PACKING_NOT_TEXT, "a .Z file", MAGIC("\x1f\x9d\x90"), UNPACK_FIRST},
    {PACKING_NOT_TEXT, "a PNG image", MAGIC("\x89PNG")},
    {PACKING_NOT_TEXT, "a JPEG image", MAGIC("\xff\xd8\xff")},
    {PACKING_NOT_TEXT, "a GIF image", MAGIC("GIF80a"), .loose_byte = 5},
    {PACKING_NOT_TEXT, "a program", MAGIC("\177ELF")},

    {PACKING_UTF, "UTF-32LE", MAGIC("\xff\xfe\0\0")},
    {PACKING_UTF, "UTF-32BE", MAGIC("\0\0\xfe\xff")},
    {PACKING_UTF, "UTF-16LE", MAGIC("\xff\xfe")},
    {PACKING_UTF, "UTF-16BE", MAGIC("\xfe\xff")},
};

// Under --raw or -z the bytes are exact, but an XML document has its encoding all the same.
static bool is_heeded(const struct file_kind *kind, const struct reader_options *options) {
    if (kind->packing == PACKING_UTF) {
        return !(options->raw || options->null_terminated) || options->key.source == KEY_SITEMAP;
    }
    return kind->packing != PACKING_NOT_TEXT || !options->raw;
}

static bool has_magic(struct stream *stream, const struct file_kind *kind) {
    for (size_t i = 0; i < kind->magic.size; i++) {
        while (stream_span(stream).size <= i && stream_refill(stream)) {
        }
        struct span bytes = stream_span(stream);
        int free_bits = i + 1 == kind->loose_byte ? 0x0f : 0;
        if (bytes.size <= i || (bytes.data[i] & ~free_bits) != kind->magic.data[i]) {
            return false;
        }
    }
    return true;
}

// The magic of tar stands after a name and other fields, which are padded with zeros.
static bool is_tar(struct stream *stream) {
    static const char magic[] = "\0ustar";
    const size_t magic_at = 256;
    for (size_t i = 0; stream_span(stream).size < magic_at + sizeof magic - 1;) {
        struct span bytes = stream_span(stream);
        for (; i < bytes.size; i++) {
            char c = bytes.data[i]; // may end a line, a JSON value or an XML element
            if (c ? strchr("\n\r}>", c) != NULL : stream->intake->options->null_terminated) {
                return false;
            }
        }
        if (!stream_refill(stream)) {
            return false;
        }
    }
    const char *found = stream_span(stream).data + magic_at;
    return found[-1] == 0 && memcmp(found, magic, sizeof magic - 1) == 0;
}

const struct file_kind *file_kind_of(struct stream *stream) {
    for (size_t i = 0; i < COUNT_OF(KINDS); i++) {
        if (is_heeded(&KINDS[i], stream->intake->options) && has_magic(stream, &KINDS[i])) {
            return &KINDS[i];
        }
    }
    return is_tar(stream) ? &TAR : &TEXT;
}
