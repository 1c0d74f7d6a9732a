# shellcheck shell=bash
# A web site on loopback, for those that have sourced servers.sh.

# start_site PAGES: sets SITE, under which the pages are /0 to /PAGES-1.
start_site() {
    "$TOOLS/site" "$1" >"$SCRATCH/site.log" </dev/null 3>&- 7>&- 8>&- &
    track
    until_true test -s "$SCRATCH/site.log"
    SITE=http://127.0.0.1:$(head -1 "$SCRATCH/site.log")
    export no_proxy=127.0.0.1
}

# site_pages COUNT
site_pages() {
    seq -f "$SITE/%.0f" 0 $(($1 - 1))
}

# Every request so far, as a path.
site_requests() {
    tail -n +2 "$SCRATCH/site.log"
}

# has_fetched_or_ended PID COUNT: whether the site has had that many requests, or the process is gone.
has_fetched_or_ended() {
    (($(site_requests | wc -l) >= $2)) || has_ended "$1"
}
