// Any text, as a URL and as a line of a list. A site is its own site, and its name covers it.
#include "key/site.h"
#include "key/site_choice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_site(struct span site, struct span url) {
    struct buffer again = {0};
    buffer_printf(&again, "http://%.*s/", (int)site.size, site.data);
    assert(span_equal(site_of(buffer_span(&again), &(struct site_room){0}), site));
    buffer_free(&again);

    struct site_choice choice = {.has_wanted_list = true};
    if (site_choice_add_name(&choice, SITES_WANTED, site, &(struct error){0})) {
        bool is_handled = false;
        site_choice_seal(&choice);
        site_choice_decide(&choice, &url, 1, &is_handled);
        assert(is_handled);
    }
    site_choice_free(&choice);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct span text = {(const char *)data, size};
    struct site_room room;
    struct span site = site_of(text, &room);
    assert(site.size <= size);
    if (site.size > 0) {
        check_site(site, text);
    }
    struct site_choice choice = {0};
    site_choice_add_line(&choice, SITES_SKIPPED, text, &(struct error){0});
    site_choice_seal(&choice);
    site_choice_free(&choice);
    return 0;
}
