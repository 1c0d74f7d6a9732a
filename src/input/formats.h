// The ways to cut a text into records.
#pragma once

#include "input/records.h"

extern const struct record_format LINE_FORMAT;
extern const struct record_format CSV_FORMAT;
extern const struct record_format JSON_FORMAT;
extern const struct record_format FEED_FORMAT;
