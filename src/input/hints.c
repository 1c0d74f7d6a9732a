#include "input/hints.h"

#include "key/text.h"

#include <fnmatch.h>

const char HINT_BARE[] = "no URL has a scheme such as https://, so none was normalized; the rule "
                         "bare does that, in a filter made with --normalize=default,bare";
const char HINT_COLUMNS[] = "--column takes one name, so whole rows are compared; repeat it to "
                            "compare on several columns";
const char HINT_IDS[] = "entries with different ids have one URL, and so count as one; "
                        "--sitemap=id gives them all";
const char HINT_NO_SITE[] = "lines that do not begin with a URL have no site; --column, --field "
                            "or --json picks the URL out";

// A document shows what it is this early.
#define TELLING_SIZE (4 * KIB)

#define LOOKS_LIKE(what, cure) "this looks like " what ", and whole lines are compared; " cure
#define EXTRACT "extract its URLs first"

// Documents that people give by mistake for a list of URLs; the first that fits wins. The patterns
// are for their text in lower case, without blanks, and with its first character doubled, so that
// they can ask both how it starts and what it holds.
static const struct {
    const char *patterns[6];
    const char *advice;
} DOCUMENTS[] = {
    {{"<*[<:]urlset*", "<*[<:]sitemapindex*", "<*<rss*", "<*<feed*", "<*<rdf:rdf*"},
     "this looks like a sitemap or a feed; --sitemap reads its URLs"},
    {{"<*<opml*"}, LOOKS_LIKE("OPML", EXTRACT)},
    {{"<*<!doctypenetscape*", "<*<!doctypehtml*", "<*<html*", "<*<ahref*"},
     LOOKS_LIKE("HTML", EXTRACT)},
    {{"<*<xbel*", "<*<plist*"}, LOOKS_LIKE("XML", EXTRACT)},
    {{"wwarc/*warc-*"}, LOOKS_LIKE("a WARC file", EXTRACT)},
    {{"{{*\"starteddatetime\"*"}, LOOKS_LIKE("a HAR file", EXTRACT)},
    {{"{{*\"bookmark_bar\"*", "{{*\"placesroot\"*"}, LOOKS_LIKE("JSON bookmarks", EXTRACT)},
    {{"{{\"*\":*", "\\[\\[{\"*\":*", "\\[\\[\\[\"*"},
     LOOKS_LIKE("JSON", "--json PATH compares one value")},
    {{"\\[\\[\"*"}, LOOKS_LIKE("JSON", "--json . compares each string")},
};

const char *hint_for_document(struct span start, enum key_source source) {
    start = trim((struct span){start.data, MIN(start.size, TELLING_SIZE)});
    if (source == KEY_SITEMAP || start.size == 0) {
        return NULL;
    }
    char text[TELLING_SIZE + 2] = {to_lower(start.data[0])};
    for (size_t i = 0, size = 1; i < start.size; i++) {
        if (!is_blank(start.data[i])) {
            text[size++] = to_lower(start.data[i]);
        }
    }
    // With an option such as --field, the user may be picking the URLs out of all but a feed.
    for (size_t i = 0; i < (source == KEY_WHOLE_RECORD ? COUNT_OF(DOCUMENTS) : 1); i++) {
        for (const char *const *pattern = DOCUMENTS[i].patterns; *pattern; pattern++) {
            if (fnmatch(*pattern, text, 0) == 0) {
                return DOCUMENTS[i].advice;
            }
        }
    }
    return NULL;
}
