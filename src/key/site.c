#include "key/site.h"

#include "base/codec.h"
#include "base/simd.h"
#include "key/host.h"
#include "key/text.h"
#include "key/url.h"

static bool is_name_character(char c) {
    return is_letter(c) || is_digit(c) || c == '-' || c == '.' || c == '_' ||
           (unsigned char)c >= 0x80;
}

// Whether it may be a domain's name, or all the subdomains of one.
static bool is_name(struct span text) {
    text = span_after(text, span_starts_with(text, "*.") ? strlen("*.") : 0);
    for (size_t i = 0; i < text.size; i++) {
        if (!is_name_character(text.data[i])) {
            return false;
        }
    }
    return true;
}

static bool ends_authority(char c) {
    return c == '/' || c == '?' || c == '#' || (unsigned char)c <= ' ';
}

static bool could_be_looked_up(struct span host) {
    bool has_empty_label = host.size == 0 || host.data[0] == '.' || span_end(host)[-1] == '.' ||
                           memmem(host.data, host.size, "..", 2);
    return !has_empty_label && !span_has(host, '%') &&
           !memmem(host.data, host.size, UTF8_BOM, strlen(UTF8_BOM));
}

// Empty if it is no host.
static struct span spell(struct span host, struct site_room *room) {
    size_t size = 0;
    for (; host.size > 0 && size < SITE_MAX_SIZE; size++) {
        int byte = escaped_byte(host);
        bool is_escaped = byte >= 0 && is_name_character((char)byte);
        room->bytes[size] = to_lower((char)(is_escaped ? byte : host.data[0]));
        host = span_after(host, is_escaped ? 3 : 1);
    }
    struct span site = span_between(room->bytes, respell_host(room->bytes, room->bytes + size));
    return (struct span){site.data, host.size == 0 && could_be_looked_up(site) ? site.size : 0};
}

// Nearly every host is already spelled as its site. Gives such a host at the text's start, or
// else nothing.
static struct span leading_plain_host(struct span text) {
    size_t size = 0;
    uint32_t last_marks = 1; // two in a row may be Punycode, or an empty label
    for (size_t count = SIMD_WIDTH; count == SIMD_WIDTH; size += count) {
        simd_bytes bytes = {0};
        size_t overlap = 0; // with the last load, so that this one ends with the text
        if (text.size >= SIMD_WIDTH) {
            overlap = less_by(size + SIMD_WIDTH, text.size);
            bytes = simd_load(text.data + size - overlap);
        } else if (text.size > 0) {
            memcpy(&bytes, text.data, text.size);
        }
        uint32_t marks = simd_mask((bytes == '.') | (bytes == '-')) >> overlap;
        uint32_t plain =
            simd_mask(((bytes >= 'a') & (bytes <= 'z')) | ((bytes >= '0') & (bytes <= '9'))) >>
            overlap;
        count = (size_t)__builtin_ctz(~(plain | (marks & ~(marks << 1 | last_marks))));
        last_marks = marks >> (SIMD_WIDTH - 1);
    }
    bool is_whole = size == text.size || ends_authority(text.data[size]);
    bool is_site = is_whole && size > 0 && text.data[size - 1] != '.' && size <= SITE_MAX_SIZE;
    return (struct span){text.data, is_site ? size : 0};
}

// Browsers end the host at a backslash, and other programs do not. So with one before an "@",
// there is no telling which host is meant.
static struct span host_of(struct span text, bool is_bare) {
    struct span authority = {text.data, 0};
    while (authority.size < text.size && !ends_authority(text.data[authority.size])) {
        authority.size++;
    }
    struct span before_backslash = span_between(text.data, span_find(authority, '\\'));
    bool is_in_doubt = span_has(span_after(authority, before_backslash.size), '@');
    struct url url;
    if (is_in_doubt || !url_split_authority(before_backslash, &url) ||
        (is_bare && (url.user.size > 0 || !is_name(url.host)))) {
        return (struct span){text.data, 0};
    }
    return url.host;
}

// The size of a leading SCHEME "://" or "//"; or 0.
static size_t authority_offset(struct span url) {
    if (span_starts_with(url, "https://")) {
        return strlen("https://");
    }
    size_t scheme_size = url_scheme_size(url);
    if (scheme_size > 0) {
        return scheme_size + strlen("://");
    }
    return span_starts_with(url, "//") ? strlen("//") : 0;
}

struct span site_of(struct span url, struct site_room *room) {
    url = trim(url);
    size_t offset = authority_offset(url);
    struct span site = leading_plain_host(span_after(url, offset));
    if (site.size == 0) {
        site = spell(host_of(span_after(url, offset), offset == 0), room);
    }
    bool is_mere_word = offset == 0 && !span_has(site, '.');
    return (struct span){site.data, is_mere_word ? 0 : site.size};
}

static bool is_ipv6_address(struct span text) {
    if (!span_starts_with(text, "[") || span_end(text)[-1] != ']') {
        return false;
    }
    for (size_t i = 1; i + 1 < text.size; i++) {
        if (hex_value(text.data[i]) < 0 && text.data[i] != ':' && text.data[i] != '.') {
            return false;
        }
    }
    return span_has(text, ':');
}

// Pasting and saving bring in odd blanks, typographic quotes and dashes, accents that stand apart
// from their letters, and bytes that are no UTF-8. A name with one would match no URL.
static bool has_stray_character(struct span name) {
    static const uint32_t ranges[][2] = {{0x80, 0xb6},     {0x300, 0x36f},   {0x2000, 0x200b},
                                         {0x200e, 0x206f}, {0x3000, 0x3001}, {0xff01, 0xff0d}};
    for (size_t size; name.size > 0; name = span_after(name, size)) {
        uint32_t point;
        if ((size = utf8_decode(name, &point)) == 0) {
            return true;
        }
        for (size_t i = 0; i < COUNT_OF(ranges); i++) {
            if (point >= ranges[i][0] && point <= ranges[i][1]) {
                return true;
            }
        }
    }
    return false;
}

struct span site_named(struct span name, struct site_room *room) {
    name = span_after(name, span_starts_with(name, "*.") ? 2 : span_starts_with(name, "."));
    if (leading_plain_host(name).size == name.size) {
        return name;
    }
    bool is_host = (is_name(name) && name.data[0] != '*') || is_ipv6_address(name);
    return is_host && !has_stray_character(name) ? spell(name, room) : (struct span){name.data, 0};
}

uint64_t site_hash(struct span site) {
    return site.size > 0 ? XXH3_64bits(site.data, site.size) : 0;
}
