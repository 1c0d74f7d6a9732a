// The bash completion reads the commands, options and rules from this text.
#include "cli/help.h"

#include "cli/options.h"

#include <stdio.h>

#define HELP_COLUMN 25
#define HELP_WIDTH 80

static const char introduction[] =
    "Usage: bfdedup [COMMAND] [OPTION...] [ARGUMENT...]\n"
    "Prints the lines that it has not seen before, and remembers them in a Bloom\n"
    "filter, in Redis or in a file.\n"
    "\n"
    "Examples:\n"
    "  In a pipe           crawler | bfdedup -k crawl >>new.txt\n"
    "  Fetch each once     bfdedup -l seen.bf -j 8 urls.txt --exec wget -nv -x\n"
    "  From cron           bfdedup -l seen.bf --sitemap feed.xml --pipe mail root\n"
    "  From a program      bfdedup --coprocess, or in Python: import bfdedup\n"
    "  Just this once      bfdedup --temp --normalize urls.txt.gz\n"
    "\n"
    "A line is remembered once it is printed, even if the next program then fails.\n"
    "So a bare pipe is enough to tidy or collect a list. When each URL must get its\n"
    "work done, use --exec or --pipe: what fails comes again in the next run. Give\n"
    "either one last, since all that follows it is the command.\n";

static const char ending[] =
    "\n"
    "Exit status: 0 done, 1 contains found none, 2 failed, 3 some lines failed.\n"
    "More in bfdedup(1) and bfdedup-guide(7).\n";

static void finish_row(int width, const char *help) {
    printf("%*s%s\n", HELP_COLUMN - width, "", help);
}

static void print_option(const struct option_spec *spec) {
    if (spec->heading) {
        printf("\n%s:\n", spec->heading);
    }
    int width = spec->letter ? printf("  -%c, ", spec->letter) : printf("  ");
    width += printf("--%s%s%s", spec->name, option_needs_value(spec) ? " " : "",
                    spec->value ? spec->value : "");
    finish_row(width, spec->help);
}

static void print_rules(void) {
    printf("\nRULES for --normalize, with commas between them; default is the next four:");
    size_t width = HELP_WIDTH;
    for (size_t i = 0; normal_rule_name(i); i++) {
        if (width + 1 + strlen(normal_rule_name(i)) > HELP_WIDTH) {
            width = (size_t)printf("\n ");
        }
        width += (size_t)printf(" %s", normal_rule_name(i));
    }
    printf("\n");
}

void help_print(void) {
    printf("%s\nCommands:\n", introduction);
    for (size_t i = 0; i < VERB_COUNT; i++) {
        finish_row(printf("  %s %s", verb_specs[i].name, verb_specs[i].operands),
                   verb_specs[i].help);
    }
    for (size_t i = 0; i < option_spec_count; i++) {
        print_option(&option_specs[i]);
    }
    print_rules();
    printf("%s", ending);
}
