// Advice for a user whose options do not seem to fit the input. None is repeated.
#pragma once

#include "input/records.h"

// All zero at first.
struct hints {
    bool has_named_sitemap;
    bool has_concluded;
};

// Looks at the text that the framer is about to give, if that is near the start of its file.
void hints_see_text(struct hints *hints, const struct records *records);

// At the end of the input.
void hints_conclude(struct hints *hints, const struct records *records);

// Of a table, once its layout is known.
void hints_see_header(const struct records *records, struct span header);
