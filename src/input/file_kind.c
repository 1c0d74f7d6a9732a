#include "input/file_kind.h"

#include <stdlib.h>

#define TAR_HEADER_SIZE 512
#define TAR_CHECKSUM_AT 148
#define TAR_CHECKSUM_SIZE 8
#define TAR_MAGIC_AT 257
#define TAR_RECORD_SIZE (20 * TAR_HEADER_SIZE)

#define MAGIC(literal) .magic = {literal, sizeof(literal) - 1}
#define UNPACK_FIRST "unpack it first"
#define SAVE_AS_CSV "save it as CSV"

static const struct signature {
    struct file_kind kind;
    struct span magic;
    unsigned loose_byte; // counted from 1: its low four bits are free
} SIGNATURES[] = {
    {{"gzip", &GZIP_UNPACKER, false, NULL}, MAGIC("\x1f\x8b\x08")},
    {{"zstd", &ZSTD_UNPACKER, false, NULL}, MAGIC("\x28\xb5\x2f\xfd")},
    {{"zstd", &ZSTD_UNPACKER, false, NULL}, MAGIC("P*M\x18"), .loose_byte = 1}, // skippable
    {{"xz", &LIBARCHIVE_UNPACKER, false, NULL}, MAGIC("\3757zXZ\0")},
    {{"bzip2", &LIBARCHIVE_UNPACKER, false, NULL}, MAGIC("BZh01AY&SY"), .loose_byte = 4},
    {{"bzip2", &LIBARCHIVE_UNPACKER, false, NULL}, MAGIC("BZh0\x17rE8P\x90"), .loose_byte = 4},
    {{"lz4", &LIBARCHIVE_UNPACKER, false, NULL}, MAGIC("\x04\x22\x4d\x18")},
    {{"lz4", &LIBARCHIVE_UNPACKER, false, NULL}, MAGIC("\x02\x21\x4c\x18")},
    {{"zip", &LIBARCHIVE_UNPACKER, true, NULL}, MAGIC(ZIP_MEMBER_MAGIC)},
    {{"zip", &LIBARCHIVE_UNPACKER, true, NULL}, MAGIC("PK\5\6")},
    {{"zip", &LIBARCHIVE_UNPACKER, true, NULL}, MAGIC("PK\7\10")}, // split, perhaps in one part

    {{"a bfdedup filter", .advice = "name it with --local"}, MAGIC("\0bfdup\r\n")},
    {{"a SQLite database", .advice = "pipe a query of it in"}, MAGIC("SQLite format 3\0")},
    {{"a PDF document", .advice = "extract its links first"}, MAGIC("%PDF-")},
    {{"a Parquet table", .advice = SAVE_AS_CSV}, MAGIC("PAR1\x15")},
    {{"an Office document", .advice = SAVE_AS_CSV}, MAGIC("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")},
    {{"a 7z archive", .advice = UNPACK_FIRST}, MAGIC("7z\xbc\xaf\x27\x1c")},
    {{"a RAR archive", .advice = UNPACK_FIRST}, MAGIC("Rar!\x1a\x07")},
    {{"an lzip file", .advice = UNPACK_FIRST}, MAGIC("LZIP\x01")},
    {{"an lzma file", .advice = UNPACK_FIRST}, MAGIC("]\0\0")},
    {{"a .Z file", .advice = UNPACK_FIRST}, MAGIC("\x1f\x9d\x90")},
    {{"a PNG image", .advice = NULL}, MAGIC("\x89PNG")},
    {{"a JPEG image", .advice = NULL}, MAGIC("\xff\xd8\xff")},
    {{"a GIF image", .advice = NULL}, MAGIC("GIF80a"), .loose_byte = 5},
    {{"a program", .advice = NULL}, MAGIC("\177ELF")},
};

static const struct file_kind TAR = {"tar", &LIBARCHIVE_UNPACKER, true, NULL};

static enum sniff sniff_signature(struct span bytes, const struct signature *signature) {
    for (size_t i = 0; i < MIN(bytes.size, signature->magic.size); i++) {
        int free_bits = i + 1 == signature->loose_byte ? 0x0f : 0;
        if ((bytes.data[i] & ~free_bits) != signature->magic.data[i]) {
            return SNIFF_NO;
        }
    }
    return bytes.size >= signature->magic.size ? SNIFF_YES : SNIFF_UNSURE;
}

// Of a line, a JSON value or an XML element.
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

// An archive without members is a record of zeros.
static enum sniff sniff_empty_tar(struct span bytes, bool is_whole) {
    static const char zeros[TAR_RECORD_SIZE];
    if (bytes.size > sizeof zeros || memcmp(bytes.data, zeros, bytes.size) != 0) {
        return SNIFF_NO;
    }
    return is_whole && bytes.size % TAR_HEADER_SIZE == 0 ? SNIFF_YES : SNIFF_UNSURE;
}

static enum sniff sniff_tar(struct span bytes, bool is_whole, bool nul_ends_records) {
    if (bytes.size >= TAR_HEADER_SIZE) {
        return is_tar_header(bytes.data) ? SNIFF_YES
               : nul_ends_records        ? SNIFF_NO
                                         : sniff_empty_tar(bytes, is_whole);
    }
    if (may_hold_an_end(bytes, nul_ends_records)) {
        return SNIFF_NO;
    }
    bool is_cut_off = is_whole && bytes.size > TAR_MAGIC_AT && bytes.data[TAR_MAGIC_AT - 1] == 0 &&
                      span_starts_with(span_after(bytes, TAR_MAGIC_AT), "ustar");
    return is_cut_off ? SNIFF_YES : SNIFF_UNSURE;
}

enum sniff sniff_magic(struct span bytes, const struct file_kind **kind) {
    enum sniff answer = SNIFF_NO;
    for (size_t i = 0; i < COUNT_OF(SIGNATURES) && answer != SNIFF_YES; i++) {
        enum sniff match = sniff_signature(bytes, &SIGNATURES[i]);
        if (match != SNIFF_NO) {
            *kind = &SIGNATURES[i].kind;
            answer = match;
        }
    }
    return answer;
}

enum sniff sniff_file_kind(struct span bytes, bool is_whole, bool nul_ends_records,
                           const struct file_kind **kind) {
    enum sniff answer = sniff_magic(bytes, kind);
    if (answer == SNIFF_NO) {
        *kind = &TAR;
        answer = sniff_tar(bytes, is_whole, nul_ends_records);
    }
    return answer == SNIFF_UNSURE && is_whole ? SNIFF_NO : answer;
}

bool is_finder_data(const char *member) {
    const char *slash = strrchr(member, '/');
    const char *name = slash ? slash + 1 : member;
    return span_starts_with(span_of(name), "._") || strcmp(name, ".DS_Store") == 0;
}

bool starts_office_document(const char *member) {
    static const char *const starts[] = {"[Content_Types].xml", "_rels/", "docProps/", "xl/",
                                         "word/numbering.xml"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (span_starts_with(span_of(member), starts[i])) {
            return true;
        }
    }
    return strcmp(member, "mimetype") == 0;
}
