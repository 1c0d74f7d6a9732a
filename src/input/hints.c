#include "input/hints.h"

#include "key/text.h"

// The root element comes this early in a file.
#define TELLING_SIZE (4 * KIB)

static void give(const struct reader_options *options, const char *message) {
    if (options->hint) {
        options->hint(options->context, message);
    }
}

static bool has_feed_root(struct span text) {
    static const char *const roots[] = {"<urlset", ":urlset", "<sitemapindex", ":sitemapindex",
                                        "<rss",    "<feed",   "<rdf:RDF"};
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        if (memmem(text.data, text.size, roots[i], strlen(roots[i]))) {
            return true;
        }
    }
    return false;
}

void hints_see_text(struct hints *hints, const struct records *records) {
    if (framer_next_place(&records->framer).offset > TELLING_SIZE || hints->has_named_sitemap ||
        records->options->key.source == KEY_SITEMAP) {
        return;
    }
    struct span text = queue_span(&records->framer.text);
    text = trim((struct span){text.data, MIN(text.size, TELLING_SIZE)});
    if (span_starts_with(text, "<") && has_feed_root(text)) {
        struct buffer message = {0};
        buffer_printf(&message, "%s: this looks like a sitemap or a feed; --sitemap reads its URLs",
                      records->file_name);
        give(records->options, message.data);
        buffer_free(&message);
        hints->has_named_sitemap = true;
    }
}

void hints_see_header(const struct records *records, struct span header) {
    struct span name = span_of(records->options->key.selectors[0]);
    if (span_has(name, ',') && equal_ignoring_case(trim(header), name) &&
        !records->has_given_record) {
        give(records->options, "--column takes one name, so whole rows are compared; repeat it to "
                               "compare on several columns");
    }
}

void hints_conclude(struct hints *hints, const struct records *records) {
    if (!hints->has_concluded && key_maker_lacks_bare_rule(records->key_maker)) {
        give(records->options,
             "no URL has a scheme such as https://, so none was normalized; the rule bare does "
             "that, in a filter made with --normalize=default,bare");
    }
    hints->has_concluded = true;
}
