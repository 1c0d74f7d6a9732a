#include "cli/help.h"

#include "cli/options.h"

#include <stdio.h>

#define HELP_COLUMN 26

static const char examples[] =
    "Examples:\n"
    "  crawler | bfdedup                      print each URL once, ever, using Redis\n"
    "  bfdedup -l seen.bf urls.txt.gz         the same from a file, with no server\n"
    "  katana -jsonl | bfdedup --json request.endpoint --normalize --window 7d\n"
    "  bfdedup contains https://example.com/  has it been seen?\n"
    "\n"
    "Usage: bfdedup [COMMAND] [OPTION...] [ARGUMENT...]\n";

static void finish_row(int width, const char *help) {
    printf("%*s%s\n", HELP_COLUMN - width, "", help);
}

void help_print(void) {
    printf("%s\nCommands:\n", examples);
    for (size_t i = 0; i < VERB_COUNT; i++) {
        finish_row(printf("  %s %s", verb_specs[i].name, verb_specs[i].operands),
                   verb_specs[i].help);
    }
    printf("\nOptions:\n");
    for (const struct option_spec *spec = option_specs; spec < option_specs + option_spec_count;
         spec++) {
        int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("  ");
        bool is_separate = spec->value && spec->value[0] != '[';
        width +=
            printf("--%s%s%s", spec->name, is_separate ? " " : "", spec->value ? spec->value : "");
        finish_row(width, spec->help);
    }
    printf("\nExit status: 0 done, 1 contains selected none, 2 failed, 3 some input was bad.\n"
           "More in bfdedup(1) and bfdedup-guide(7).\n");
}
