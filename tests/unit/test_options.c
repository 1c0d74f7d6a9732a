// From command lines to options. It runs in an empty folder, so that no word names a file.
#include "text_checks.h"

#include "base/memory.h"
#include "cli/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct options options;
static struct error error;
static char *line_copy;

static void forget_line(void) {
    static const char *const variables[] = {"BFDEDUP_REDIS", "BFDEDUP_LOCAL", "BFDEDUP_KEY",
                                            "BFDEDUP_MEMORY", "POSIXLY_CORRECT"};
    options_free(&options);
    free(line_copy);
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        unsetenv(variables[i]);
    }
}

// Words with a space between them. As in a shell, those before the rest may set variables.
static bool parse(const char *line) {
    forget_line();
    static char *words[32];
    int count = 1;
    char *rest = line_copy = copy_text(line, strlen(line));
    while (rest && *line) {
        char *word = strsep(&rest, " ");
        if (count == 1 && word[0] >= 'A' && word[0] <= 'Z' && strchr(word, '=')) {
            const char *name = strsep(&word, "=");
            setenv(name, word, 1);
        } else {
            words[count++] = word;
        }
    }
    words[0] = (char *)"bfdedup";
    words[count] = NULL;
    return options_parse(count, words, &options, &error);
}

static void accept_line(const char *line) {
    if (!parse(line)) {
        fail_msg("\"%s\" is refused: %s", line, error.message);
    }
}

static void refuse_line(const char *line, const char *part) {
    if (parse(line)) {
        fail_msg("\"%s\" is accepted", line);
    } else if (!strstr(error.message, part) || strstr(error.message, "secret")) {
        fail_msg("\"%s\" gives \"%s\", not \"%s\"", line, error.message, part);
    }
}

static void refuse_each(const char *const (*cases)[2], size_t count) {
    for (size_t i = 0; i < count; i++) {
        refuse_line(cases[i][0], cases[i][1]);
    }
}

static void assert_words(const char *const *words, size_t count, const char *expected) {
    struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_printf(&text, "%s%s", i > 0 ? "|" : "", words[i]);
    }
    assert_text(&text, expected);
    buffer_free(&text);
}

TEST(a_bad_value_is_refused_with_its_option) {
    static const char *const cases[][8] = {
        {"--capacity", "0", "-1", "1.5", "ten", "1e30", "0x10"},
        {"--error-rate", "0", "1", "nan", "1e-99", "1%"},
        {"--window", "0", "7x", "d", "-1s", "500ms"},
        {"--scheme", "x"},
        {"--bits", "2", "33"},
        {"--seeds", "a", "1,"},
        {"--stats", "xml"},
        {"--timeout", "soon"},
        {"--delay", "-1s", "2x"},
        {"--wait", "-1"},
        {"--part", "0/2", "3/2", "2", "a/b"},
        {"--memory", "255M", "512", "-1G", "2X", "2Gx", "nan"},
        {"--normalize", "colour", "www,"},
        {"--field", "0", "x"},
        {"--sitemap", "date"},
        {"--delimiter", "ab"},
        {"--jobs", "0", "513", "2x"},
        {"--max-count", "-1", "1.5", "all"},
        {"--ignore-param", "a,b", "*a"},
        {"--exec", "-j"},
        {"--raw", "1"},
        {"--column", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (const char *const *value = &cases[i][1]; *value; value++) {
            char line[64];
            snprintf(line, sizeof line, "%s=%s%s", cases[i][0], *value,
                     strstr("--jobs --delay", cases[i][0]) ? " --exec true" : "");
            refuse_line(line, cases[i][0]);
        }
    }
}

TEST(an_unknown_option_is_named_without_its_value) {
    static const char *const cases[][2] = {
        {"--capcity 5", "did you mean --capacity?"},
        {"--reids=redis://:secret@host", "unknown option --reids; did you mean --redis?"},
        {"--redis://:secret@host", "unknown option --redis"},
        {"--cap 5", "unknown option --cap; did you mean --capacity?"},
        {"--dry", "unknown option --dry"},
        {"--c=secret", "unknown option --c"},
        {"--loc", "unknown option --loc"},
        {"--=", "unknown option --"},
        {"-qxsecret", "unknown option -x"},
        {"-:", "unknown option -:"},
        {"-?", "unknown option -?"},
        {"-q-", "unknown option --"},
        {"-\xc3\xa9", "unknown option -"},
        {"--quiet=secret", "--quiet takes no value"},
        {"-ql", "--local needs a value: PATH"},
        {"--pipe", "--pipe needs a value"},
        {"--key  a", "--key needs a value"},
    };
    refuse_each(cases, COUNT_OF(cases));
}

TEST(what_does_not_go_together_is_refused) {
    static const char *const cases[][2] = {
        {"-r :1 -l x", "two stores"},
        {"--temp -l x", "two stores"},
        {"-r :1 --temp", "two stores"},
        {"--temp --no-create", "always new"},
        {"contains --temp", "--temp does not go with contains"},
        {"drop --yes --dry-run", "does not go with drop"},
        {"--yes", "does not go with filter"},
        {"info --stats-file x", "does not go with info"},
        {"insert -m 1", "does not go with insert"},
        {"insert --exec true", "does not go with insert"},
        {"contains --pipe cat", "does not go with contains"},
        {"-n --exec true", "--exec and --dry-run"},
        {"-v --exec true", "--exec and --invert"},
        {"-n --pipe cat", "--pipe and --dry-run"},
        {"-v --pipe cat", "--pipe and --invert"},
        {"-o --exec true", "--exec and --only-url"},
        {"-j 2", "--jobs needs --exec"},
        {"--site-jobs 1", "--site-jobs needs --exec"},
        {"--site-delay 1s --pipe cat", "--site-delay needs --exec"},
        {"-j 2 --pipe cat", "--jobs needs --exec"},
        {"--delay 1s --pipe cat", "--delay needs --exec"},
        {"explain -v", "does not go with explain"},
        {"--cert-key k", "--cert-key needs --cert"},
        {"--json a --field 1", "only one of"},
        {"--sitemap --json a", "only one of"},
        {"--coprocess a.txt", "takes no files"},
        {"--coprocess -i a", "and --input"},
        {"--coprocess --json a", "and --json"},
        {"--coprocess --sitemap", "and --sitemap"},
        {"--coprocess -m 1", "and --max-count"},
        {"--coprocess --part 1/2", "and --part"},
        {"info --sites a", "does not go with info"},
        {"--coprocess -n", "and --dry-run"},
        {"--coprocess --exec true", "and --exec"},
        {"drop --yes name", "takes no arguments"},
        {"export", "one file"},
        {"import a b", "one file"},
        {"merge", "names of exports"},
        {"--repair", "does not go with filter"},
        {"contains http://a -i b", "not both"},
        {"contains -i b -- a", "not both"},
        {"redis://:secret@a", "goes after --redis"},
    };
    refuse_each(cases, COUNT_OF(cases));
}

TEST(a_mistake_does_not_pass_for_a_missing_file) {
    static const char *const cases[][2] = {
        {"contians a", "'contains'"},
        {"check a", "'contains'"},
        {"verify", "'check'"},
        {"query a", "'contains'"},
        {"has a", "'contains'"},
        {"exists a", "'contains'"},
        {"-q Contains a", "'contains'"},
        {"add a", "'insert'"},
        {"union a b", "'merge'"},
        {"remove a", "'forget'"},
        {"STATS", "'info'"},
        {"version", "'--version'"},
        {"a.txt contains", "goes before the files"},
        {"--normalize default,www a", "as in --normalize=default,www"},
        {"--normalize query a", "as in --normalize=query"},
        {"create --normalize defualt,wwww", "after '='"},
        {"--normalize =www", "--normalize=www"},
        {"--normalize=default www", "after '='"},
        {"insert --normalize WWW", "after '='"},
        {"--sitemap id,enclosure a.xml", "as in --sitemap=id,enclosure"},
        {"--sitemap lastmod a.xml", "as in --sitemap=lastmod"},
    };
    refuse_each(cases, COUNT_OF(cases));
    static const char *const others[] = {
        "missing",
        "check.txt",
        "./add",
        "filter check",
        "-- check",
        "a.txt query",
        "a.txt -- info",
        "contains check",
        "--normalize www.txt",
        "--normalize urls",
        "--normalize -- www",
        "contains --normalize http://a/,www",
        "--normalize -q www",
        "--normalize list",
        "insert --normalize post",
        "--normalize=default hosts",
        "insert --normalize=default www",
    };
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        accept_line(others[i]);
    }
}

TEST(options_stand_anywhere_whatever_posix_says) {
    accept_line("POSIXLY_CORRECT=1 -qzlf.bf a.txt --raw - --rejects --x -d- --field -1 -- -v --");
    assert_true(options.is_quiet && options.run.input.null_terminated && options.run.input.raw);
    assert_int_equal(options.run.selected, VERDICT_NEW);
    assert_string_equal(options.local, "f.bf");
    assert_string_equal(options.run.input.rejects_path, "--x");
    assert_int_equal(options.run.input.key.delimiter, '-');
    assert_words(options.run.input.paths, options.run.input.path_count, "a.txt|-|-v|--");
}

static void check_command(const char *line, enum destination destination, const char *expected) {
    accept_line(line);
    assert_int_equal(options.run.destination, destination);
    size_t count = 0;
    while (options.run.command[count]) {
        count++;
    }
    assert_words((const char *const *)options.run.command, count, expected);
}

TEST(all_after_exec_or_pipe_is_the_command) {
    check_command("-j512 a.txt --exec curl -q --help -- {} --pipe", TO_EXEC,
                  "curl|-q|--help|--|{}|--pipe");
    assert_int_equal(options.run.job_count, 512);
    assert_false(options.is_quiet || options.wants_help);
    assert_words(options.run.input.paths, options.run.input.path_count, "a.txt");
    check_command("--pipe=mail -s  root", TO_PIPE, "mail|-s||root");
    assert_int_equal(options.run.job_count, 1);
    accept_line("-- --exec a");
    assert_int_equal(options.run.destination, TO_OUTPUT);
}

TEST(a_command_that_would_miss_its_url_is_refused) {
    static const char *const cases[][2] = {
        {"--exec sh -c get:{}", "only as a whole argument"},
        {"-q --exec wget -O {}.html", "--exec sh -c 'get \"$1\"' sh"},
        {"--exec timeout 9 bash -ec $1", "$1 is empty"},
        {"--exec sh -c ${1} {}", "$1 is empty"},
        {"--exec sh -c \"$@\"", "$1 is empty"},
        {"--exec sh -c get:{}|awk\"\\$0\" sh", "only as a whole argument"},
        {"--exec sh -c get:{}|awk'$1' sh", "only as a whole argument"},
        {"--exec sh -c get\"'$1'\"", "$1 is empty"},
        {"--exec wget -O {/} {}", "not {.} or {/}"},
        {"--exec wget -O {/.}.html {}", "not {.} or {/}"},
        {"--exec wget {} ;", "no ';' at its end"},
    };
    refuse_each(cases, COUNT_OF(cases));
    accept_line("--exec sh -c {}:$1 sh");
    accept_line("--exec sh -c $0:$@");
    accept_line("--exec sh -c cat$");
    accept_line("--exec sh -c #don't\n{}:$1:'x' sh");
    accept_line("--exec sh -c get\"$0\"|awk'$1'");
    accept_line("--exec sh -c echo\"$(awk'$1')\"'$1'$0");
    accept_line("--exec awk -c $1");
    accept_line("--pipe jq .+{}");
}

TEST(operands_are_files_or_urls) {
    const struct reader_options *input = &options.run.input;
    accept_line("insert -i a.gz b.gz -");
    assert_words(input->paths, input->path_count, "a.gz|b.gz|-");
    assert_int_equal(input->literal_count, 0);
    accept_line("contains -");
    assert_words(input->paths, input->path_count, "-");
    accept_line("contains -- -");
    assert_words(input->literals, input->literal_count, "-");
    accept_line("merge a - b");
    assert_words(options.merged_paths, options.merged_count, "a|-|b");
    accept_line("export -");
    assert_string_equal(options.copy_path, "-");
    accept_line("check");
    assert_false(task_writes(options.run.task));
    accept_line("check --repair");
    assert_true(options.repairs && task_writes(options.run.task));
}

TEST(values_reach_their_fields) {
    accept_line("BFDEDUP_REDIS=:1 BFDEDUP_LOCAL=x --temp -m 0 --stats-file s");
    assert_true(options.run.is_temporary && !options.redis && !options.local);
    assert_int_equal(options.run.max_count, 0);
    assert_string_equal(options.stats_path, "s");
    accept_line("--coprocess -z --raw --insecure --ignore-param b* --ignore-param a");
    assert_true(options.run.destination == TO_COPROCESS && options.tls.is_insecure);
    assert_int_equal(options.run.max_count, NO_MAX_COUNT);
    assert_string_equal(options.requested.settings.ignored_params, "a&b*");
}

TEST(memory_is_counted_in_powers_of_1024) {
    static const struct {
        const char *line;
        size_t mebibytes;
    } cases[] = {
        {"", 256},
        {"--memory 268435456", 256},
        {"--memory 1.5g", 1536},
        {"--memory 512MB", 512},
        {"BFDEDUP_MEMORY=1GiB", 1024},
        {"BFDEDUP_MEMORY=x info --memory 300M", 300},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        accept_line(cases[i].line);
        assert_int_equal(options.run.memory, cases[i].mebibytes * MIB);
    }
    refuse_line("BFDEDUP_MEMORY=1M", "BFDEDUP_MEMORY: '1M' is not a size of 256M or more");
}

TEST(what_is_ignored_is_warned_of) {
    static const char *const cases[][2] = {
        {"BFDEDUP_KEY=k BFDEDUP_LOCAL=f", "BFDEDUP_KEY is for Redis; a local filter ignores it\n"},
        {"-l f -k k --insecure", "--key is for Redis; a local filter ignores it\n"
                                 "--insecure is for Redis; a local filter ignores it\n"},
        {"--temp --wait 1", "--wait is for Redis; a local filter ignores it\n"},
        {"import f --capacity 5", "import ignores --capacity\n"},
        {"drop --yes --window 1d --stats json", "drop ignores --window\ndrop ignores --stats\n"},
        {"list -k k", "list ignores --key\n"},
        {"-l a -l b", "--local is given more than once; only the last counts\n"},
        {"--normalize --normalize=www",
         "--normalize is given more than once; only the last counts\n"},
        {"-l a -l a -qq -i a -i b --json a --json b --ignore-param a --ignore-param b", ""},
        {"BFDEDUP_KEY=k BFDEDUP_REDIS=:1 -l f", ""},
        {"BFDEDUP_KEY=k create --capacity 5 --wait 1", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        accept_line(cases[i][0]);
        assert_text(&options.warnings, cases[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_value_is_refused_with_its_option),
        cmocka_unit_test(an_unknown_option_is_named_without_its_value),
        cmocka_unit_test(what_does_not_go_together_is_refused),
        cmocka_unit_test(a_mistake_does_not_pass_for_a_missing_file),
        cmocka_unit_test(options_stand_anywhere_whatever_posix_says),
        cmocka_unit_test(all_after_exec_or_pipe_is_the_command),
        cmocka_unit_test(a_command_that_would_miss_its_url_is_refused),
        cmocka_unit_test(operands_are_files_or_urls),
        cmocka_unit_test(values_reach_their_fields),
        cmocka_unit_test(memory_is_counted_in_powers_of_1024),
        cmocka_unit_test(what_is_ignored_is_warned_of),
    };
    char folder[] = "/tmp/bfdedup.XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0) {
        return 1;
    }
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    forget_line();
    rmdir(folder);
    return failed;
}
