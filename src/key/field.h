// One field of a record, as awk or cut would find it.
#pragma once

#include "base/span.h"

struct field_choice {
    size_t number; // from 1
    bool from_end;
    char delimiter; // 0: any run of blanks
};

// Reads "3" or "-1".
bool field_choice_parse(const char *selector, char delimiter, struct field_choice *choice);

// False if the record has too few fields.
bool field_find(struct span record, const struct field_choice *choice, struct span *field);
