// Learns the layout of a table from its first rows: the delimiter, the header, the wanted column,
// and where the data starts. Whatever stands above the header is a title, and is passed over.
//
// For a column that is named, the header is the first row that has the name. For a column that is
// numbered, there is a header only if rows without a URL in that column come before one with a
// URL; it is the first of the fullest among them. In doubt a row is data, so that none is lost.
// Of several columns, the first that has a name decides, or else the first.
#pragma once

#include "base/buffer.h"
#include "input/framer.h"
#include "key/key.h"

struct layout {
    char delimiter;                        // 0 if there is one column
    size_t column_indexes[KEY_MAX_VALUES]; // one for each selector, from 0
    struct buffer header;                  // empty if there is none
    struct place data_start;
    bool skips_data; // a full row above the header has a URL in the wanted column
};

enum heading_verdict {
    HEADING_UNSURE,
    HEADING_KNOWN,
    HEADING_NO_COLUMN,
};

struct heading {
    const char *const *selectors;
    struct span name;     // of the column that decides
    size_t number;        // 0 if the column is named
    char given_delimiter; // by -d or a "sep=" line
    char delimiters[4];   // those that the file may have, as a string

    struct layout layout; // until the verdict, that of the fullest row so far
    struct place first_row;
    size_t fullest_width;
    size_t row_count;
    bool has_oversized_row;
    size_t url_row_count;
    size_t url_row_width; // the cells of the widest of those
    uint64_t url_columns; // in that row
    struct buffer scratch;
};

void heading_init(struct heading *heading, const struct key_options *options);
void heading_free(struct heading *heading);

// The most memory that the headers take, while no row is larger than `row_size`.
size_t heading_memory(size_t row_size);

// Takes the file's rows in turn until the verdict. `after` is where the next one starts.
enum heading_verdict heading_add_row(struct heading *heading, struct span row, struct place after);

// Gives the verdict when no more rows can be had.
enum heading_verdict heading_conclude(struct heading *heading);

// After HEADING_NO_COLUMN, names the columns that there are.
void heading_explain(struct heading *heading, struct error *error);
