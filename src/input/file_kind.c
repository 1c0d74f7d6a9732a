#include "input/file_kind.h"

#define MAGIC(literal) .magic = {literal, sizeof(literal) - 1}
#define UNPACK_FIRST .advice = "unpack it first"
#define SAVE_AS_CSV .advice = "save it as CSV"

static const struct file_kind TEXT = {PACKING_NONE, .name = "text"};
static const struct file_kind TAR = {PACKING_TAR, .name = "tar"};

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
};

// The first that fits wins. Those without a BOM are known by their zero bytes.
static const struct file_kind ENCODINGS[] = {
    {PACKING_UTF, "UTF-32LE", MAGIC("\xff\xfe\0\0"), .unit_size = 4},
    {PACKING_UTF, "UTF-32BE", MAGIC("\0\0\xfe\xff"), .unit_size = 4, .is_big_endian = true},
    {PACKING_UTF, "UTF-16LE", MAGIC("\xff\xfe"), .unit_size = 2},
    {PACKING_UTF, "UTF-16BE", MAGIC("\xfe\xff"), .unit_size = 2, .is_big_endian = true},
    {PACKING_UTF, "UTF-16LE", .unit_size = 2},
    {PACKING_UTF, "UTF-16BE", .unit_size = 2, .is_big_endian = true},
};

// Each test gives the kind if the bytes have it, &TEXT if they do not, or NULL if it is unsure.

static const struct file_kind *test_magic(struct span bytes, const struct file_kind *kind) {
    for (size_t i = 0; i < MIN(bytes.size, kind->magic.size); i++) {
        int free_bits = i + 1 == kind->loose_byte ? 0x0f : 0;
        if ((bytes.data[i] & ~free_bits) != kind->magic.data[i]) {
            return &TEXT;
        }
    }
    return bytes.size >= kind->magic.size ? kind : NULL;
}

// No magic number is the start of another, so the first that may fit decides.
const struct file_kind *file_kind_by_magic(struct span bytes) {
    const struct file_kind *kind = &TEXT;
    for (size_t i = 0; i < COUNT_OF(KINDS) && kind == &TEXT; i++) {
        kind = test_magic(bytes, &KINDS[i]);
    }
    return kind;
}

#define TAR_HEADER_SIZE 512
#define TAR_CHECKSUM_AT 148
#define TAR_CHECKSUM_SIZE 8
#define TAR_MAGIC_AT 257
#define TAR_RECORD_SIZE (20 * TAR_HEADER_SIZE)

// Whether a line, a JSON value or an XML element may end in these bytes.
static bool may_hold_an_end(struct span bytes, bool nul_ends_records) {
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i] ? strchr("\n\r}>", bytes.data[i]) != NULL : nul_ends_records) {
            return true;
        }
    }
    return false;
}

// The oldest kind of tar has no magic number, but every kind has this sum.
static bool is_tar_header(const char *header) {
    char written[TAR_CHECKSUM_SIZE + 1] = {0};
    memcpy(written, header + TAR_CHECKSUM_AT, TAR_CHECKSUM_SIZE);
    unsigned long sum = 0;
    for (size_t i = 0; i < TAR_HEADER_SIZE; i++) {
        bool is_in_checksum = i >= TAR_CHECKSUM_AT && i < TAR_CHECKSUM_AT + TAR_CHECKSUM_SIZE;
        sum += is_in_checksum ? ' ' : (unsigned char)header[i];
    }
    return header[TAR_HEADER_SIZE - 1] == 0 && strtoul(written, NULL, 8) == sum;
}

static const struct file_kind *test_tar(struct span bytes, bool is_whole, bool nul_ends_records) {
    if (bytes.size < TAR_HEADER_SIZE) {
        if (may_hold_an_end(bytes, nul_ends_records)) {
            return &TEXT;
        }
        bool has_magic = bytes.size > TAR_MAGIC_AT && bytes.data[TAR_MAGIC_AT - 1] == 0 &&
                         span_starts_with(span_after(bytes, TAR_MAGIC_AT), "ustar");
        return is_whole && has_magic ? &TAR : NULL; // one that is cut off in its first header
    }
    if (is_tar_header(bytes.data)) {
        return &TAR;
    }
    // An archive without members is one record of zeros at most.
    static const char zeros[TAR_RECORD_SIZE];
    if (nul_ends_records || bytes.size > sizeof zeros ||
        memcmp(bytes.data, zeros, bytes.size) != 0) {
        return &TEXT;
    }
    return is_whole && bytes.size % TAR_HEADER_SIZE == 0 ? &TAR : NULL;
}

// How many characters show UTF-16 that has no BOM, unless the first line is shorter.
#define TELLING_CHARACTERS 6

// Ordinary text has no zero byte, so it fails this test by its second byte.
static const struct file_kind *test_zero_bytes(struct span bytes, const struct file_kind *kind) {
    for (size_t i = 0; i < bytes.size; i++) {
        bool is_high_byte = i % 2 != kind->is_big_endian;
        if ((bytes.data[i] == 0) != is_high_byte) {
            return &TEXT;
        }
        size_t characters = (i + 1) / 2;
        if (i % 2 == 1 && characters >= 2) {
            char last = bytes.data[kind->is_big_endian ? i : i - 1];
            if (last == '\n' || last == '\r' || characters == TELLING_CHARACTERS) {
                return kind;
            }
        }
    }
    return NULL;
}

static const struct file_kind *test_encodings(struct span bytes, bool is_whole) {
    for (size_t i = 0; i < COUNT_OF(ENCODINGS); i++) {
        const struct file_kind *kind = ENCODINGS[i].magic.data
                                           ? test_magic(bytes, &ENCODINGS[i])
                                           : test_zero_bytes(bytes, &ENCODINGS[i]);
        if (kind ? kind != &TEXT : !is_whole) {
            return kind;
        }
    }
    return &TEXT;
}

const struct file_kind *file_kind_of(struct span bytes, bool is_whole,
                                     const struct reader_options *options) {
    const struct file_kind *kind = file_kind_by_magic(bytes);
    if (kind == &TEXT) {
        kind = test_tar(bytes, is_whole, options->null_terminated);
    }
    if (kind ? kind->packing == PACKING_NOT_TEXT && options->raw : is_whole) {
        kind = &TEXT;
    }
    // An XML document has its encoding, whatever the options say of the records.
    bool is_exact =
        (options->raw || options->null_terminated) && options->key.source != KEY_SITEMAP;
    return kind == &TEXT && !is_exact ? test_encodings(bytes, is_whole) : kind;
}
