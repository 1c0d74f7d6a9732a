// The settings that a run asks for, against those that a filter has.
#pragma once

#include "bloom/settings.h"

#define DEFAULT_CAPACITY 1000000
#define DEFAULT_ERROR_RATE 1e-6

// A field of the settings counts only if it is not 0, or is marked as given.
struct requested_settings {
    struct settings settings;
    bool has_scheme;
    bool has_window;
    bool has_normal_form;
};

// The settings of a new filter, with the defaults filled in.
bool requested_for_new_filter(const struct requested_settings *requested, struct settings *settings,
                              struct error *error);

// Fails, with both values, on the first setting that contradicts the filter.
bool requested_check(const struct requested_settings *requested, const struct settings *stored,
                     const char *filter, struct error *error);
