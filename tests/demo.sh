#!/bin/sh
# Dedups a small sample twice, in a filter that is thrown away afterwards.
set -eu

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
PATH=$(dirname "$BFDEDUP"):$PATH

show() {
    printf '\n$ %s\n' "$*"
    "$@" 2>&1
}

printf 'https://example.com/%s\n' '' about '' news/1 about >monday.txt
printf 'https://example.com/%s\n' '' news/1 news/2 >tuesday.txt

show cat monday.txt
show bfdedup --local seen.bf monday.txt
show cat tuesday.txt
show bfdedup --local seen.bf tuesday.txt
show bfdedup --local seen.bf contains https://example.com/about https://example.com/contact
