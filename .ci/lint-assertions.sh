#!/bin/bash
# Finds checks in these bats files that cannot fail: in `a && b`, errexit overlooks a failure of a.
# The other kind, `! a`, is left to shellcheck.
set -euo pipefail

# A command's lines are joined, and what is quoted or in brackets is taken out, innermost first.
awk '/^@test/ { is_test = 1; command = ""; next }
     /^}/ { is_test = 0 }
     is_test {
         command = command $0
         gsub(/\\.|\047[^\047]*\047|"[^"]*"| # .*/, "", command)
         while (gsub(/\([^()]*\)|\{[^{}]*\}|\[\[[^]]*\]\]/, "", command)) {}
         if (command ~ /[\047({]|[&|\\]$/) next
         if (command ~ /&&/ && command !~ /^ *(if|elif|while|until) |\|\|/) {
             print FILENAME ":" FNR ": a failure before && goes unnoticed:" $0
             status = 1
         }
         command = ""
     }
     END { exit status }' "$@"
