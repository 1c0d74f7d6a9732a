#include "input/xml.h"

#include <errno.h>
#include <iconv.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>

// expat gives its allocator no context. Only the one reader of a process comes here.
static size_t used_memory;

static void *limited_realloc(void *memory, size_t size) {
    size_t others = used_memory - malloc_usable_size(memory);
    void *moved = size <= XML_MAX_MEMORY && others <= XML_MAX_MEMORY - size
                      ? realloc(memory, size + !size)
                      : NULL;
    if (moved) {
        used_memory = others + malloc_usable_size(moved);
    }
    return moved;
}

static void *limited_malloc(size_t size) {
    return limited_realloc(NULL, size);
}

static void limited_free(void *memory) {
    used_memory -= malloc_usable_size(memory);
    free(memory);
}

// The code point; or, as expat has it, -1 for bad bytes and -2 for the first of two.
static int decode_character(iconv_t converter, const char *bytes, size_t size) {
    unsigned char unit[2];
    char *in = (char *)bytes;
    char *out = (char *)unit;
    size_t room = sizeof unit;
    if (iconv(converter, &in, &size, &out, &room) == (size_t)-1) {
        return errno == EINVAL && size == 1 ? -2 : -1;
    }
    iconv(converter, NULL, NULL, &out, &room); // it may be waiting for an accent
    return room == 0 ? unit[0] << 8 | unit[1] : -1;
}

static int decode_pair(void *converter, const char *bytes) {
    return decode_character(converter, bytes, 2);
}

static void close_converter(void *converter) {
    iconv_close(converter);
}

static int describe_encoding(void *context, const char *name, XML_Encoding *encoding) {
    (void)context;
    iconv_t converter = iconv_open("UTF-16BE", name);
    if ((intptr_t)converter == -1) {
        return XML_STATUS_ERROR;
    }
    *encoding =
        (XML_Encoding){.data = converter, .convert = decode_pair, .release = close_converter};
    // As in browsers, ASCII stays: iconv's Shift_JIS has an overline in place of "~".
    for (int byte = 0; byte < (int)COUNT_OF(encoding->map); byte++) {
        encoding->map[byte] =
            byte < 0x80 ? byte : decode_character(converter, &(char){(char)byte}, 1);
    }
    return XML_STATUS_OK;
}

XML_Parser xml_parser_new(bool is_utf8) {
    static const XML_Memory_Handling_Suite memory = {limited_malloc, limited_realloc, limited_free};
    static const char separator[] = {XML_NAMESPACE_END, 0};
    XML_Parser parser = XML_ParserCreate_MM(is_utf8 ? "UTF-8" : NULL, &memory, separator);
    if (parser) {
        XML_SetUnknownEncodingHandler(parser, describe_encoding, NULL);
    }
    return parser;
}

void xml_explain(XML_Parser parser, struct error *error) {
    enum XML_Error code = XML_GetErrorCode(parser);
    switch (code) {
    case XML_ERROR_NO_ELEMENTS:
    case XML_ERROR_UNCLOSED_TOKEN:
    case XML_ERROR_PARTIAL_CHAR:
    case XML_ERROR_UNCLOSED_CDATA_SECTION:
        fail(error, "the XML is cut off");
        break;
    case XML_ERROR_NO_MEMORY:
        fail(error, "a tag, a comment or the names in the XML take more than %zu MiB",
             XML_MAX_MEMORY / MIB);
        break;
    case XML_ERROR_AMPLIFICATION_LIMIT_BREACH:
        fail(error, XML_EXPANDS_TOO_FAR);
        break;
    default:
        fail(error, "not valid XML at column %lu: %s%s; the rest is not read",
             (unsigned long)XML_GetCurrentColumnNumber(parser) + 1, XML_ErrorString(code),
             code == XML_ERROR_INVALID_TOKEN ? ", such as & for &amp; or a wrong encoding" : "");
    }
}
