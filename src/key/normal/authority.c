#include "key/normal/authority.h"

#include "base/simd.h"
#include "key/normal/escapes.h"
#include "key/normal/host.h"
#include "key/normal_rules.h"

static bool is_named(struct span text, const char *name) {
    return equal_ignoring_case(text, span_of(name));
}

static char *put(char *out, struct span text) {
    return mempcpy(out, text.data, text.size);
}

static char *put_lower_case(char *out, struct span part) {
    if (span_has(part, '%')) {
        return put_normal_escapes(out, part, NORMAL_SYNTAX, true);
    }
    size_t i = 0;
    for (; i + SIMD_WIDTH <= part.size; i += SIMD_WIDTH) {
        simd_bytes bytes = simd_load(part.data + i);
        bytes |= (simd_bytes)((bytes >= 'A') & (bytes <= 'Z')) & ('a' - 'A');
        memcpy(out + i, &bytes, sizeof bytes);
    }
    for (; i < part.size; i++) {
        out[i] = to_lower(part.data[i]);
    }
    return out + part.size;
}

// A URL without a scheme may be meant for either.
static bool merges_schemes(struct span scheme, uint32_t rules) {
    return (rules & NORMAL_SCHEME) &&
           (scheme.size == 0 || is_named(scheme, "http") || is_named(scheme, "https"));
}

static char *put_scheme(char *out, struct span scheme, uint32_t rules) {
    if (scheme.size > 0 && merges_schemes(scheme, rules)) {
        return put(out, span_of("http"));
    }
    return rules & NORMAL_SYNTAX ? put_lower_case(out, scheme) : put(out, scheme);
}

static char *put_host(char *start, struct span host, uint32_t rules) {
    char *end =
        rules & (NORMAL_SYNTAX | NORMAL_HOST) ? put_lower_case(start, host) : put(start, host);
    if (rules & NORMAL_HOST) {
        end = respell_host(start, end);
    }
    struct span rest = span_between(start, end);
    while ((rules & NORMAL_WWW) && rest.size > strlen("www.") &&
           starts_with_ignoring_case(rest, "www.")) {
        rest = span_after(rest, strlen("www."));
    }
    if (rest.data != start) {
        memmove(start, rest.data, rest.size);
    }
    return start + rest.size;
}

static bool is_default_port(struct span scheme, struct span digits, uint32_t rules) {
    if (merges_schemes(scheme, rules)) {
        return is_named(digits, "80") || is_named(digits, "443");
    }
    const char *port = url_default_port(scheme);
    return port && is_named(digits, port);
}

static char *put_port(char *out, const struct url *url, uint32_t rules) {
    if (url->port.size == 0 || !(rules & NORMAL_SYNTAX)) {
        return put(out, url->port);
    }
    struct span digits = span_after(url->port, 1);
    while (digits.size > 1 && digits.data[0] == '0') {
        digits = span_after(digits, 1);
    }
    if (digits.size == 0 || is_default_port(url->scheme, digits, rules)) {
        return out;
    }
    *out++ = ':';
    return put(out, digits);
}

char *put_normal_authority(char *out, const struct url *url, uint32_t rules) {
    out = put(put_scheme(out, url->scheme, rules), url->slashes);
    if ((rules & NORMAL_REVISION_2) && !url->is_for_web) {
        return put(out, span_between(url->user.data, span_end(url->port)));
    }
    out = rules & NORMAL_SYNTAX ? put_normal_escapes(out, url->user, NORMAL_SYNTAX, false)
                                : put(out, url->user);
    return put_port(put_host(out, url->host, rules), url, rules);
}
