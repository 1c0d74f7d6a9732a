#!/usr/bin/env bats
# Input that is larger than the memory of a run, from a pipe.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

COUNT=1500000

# Writes COUNT pieces of about 200 bytes, each with its number in place of the format's %d.
pieces() {
    awk -v count=$COUNT -v format="$1" 'BEGIN { for (i = 0; i < count; i++) printf format, i, 0 }'
}

# streams ARGUMENT...: every piece on standard input is one new line, within 256 MiB.
streams() {
    local peak ending
    "$TOOLS/measure" out bfdedup --local seen.bf --error-rate 1e-9 "$@" >usage
    read -r _ peak ending <usage
    equal "$ending $(wc -l <out)" "0 $COUNT"
    [[ -n ${IS_SANITIZED:-} ]] || within "$peak" 1 $((256 * 1024))
}

@test "a sitemap of 300 MB streams" {
    streams --sitemap < <(echo '<urlset>' && pieces '<url><loc>%d</loc><x>%0170d</x></url>' && echo '</urlset>')
}

@test "a JSON array of 300 MB on one line streams, from xz" {
    streams --json url < <({ printf '[' && pieces '{"url":%d,"x":"%0180d"},' && printf ']'; } | xz -0)
}
