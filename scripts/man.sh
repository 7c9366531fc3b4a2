#!/usr/bin/env bash
# Makes the roff pages in man/ from the Markdown beside them, with pandoc. With --check, only says which are out of date.
set -euo pipefail
cd "$(dirname "$0")/../man"
[[ $* =~ ^(--check)?$ ]] || { echo 'usage: scripts/man.sh [--check]' >&2; exit 2; }

# Only an escaped hyphen can be pasted into a shell, and mandoc's lint wants no .PP after a heading.
# Older versions of pandoc set examples in a font that groff lacks.
tidy='s/\\?-/\\-/g; s/\.IP\n\.nf\n\\f\[C\]\n/.PP\n.EX\n/g; s/\\f\[R\]\n\.fi/.EE/g; s/(\.S[HS] [^\n]*\n)\.PP\n/\1/g'
status=0
for source in *.md; do
    page=${source%.md} name=${source%%.*}
    # Versions of pandoc write different roff, so a page is judged by a checksum of what it was made from.
    sum=$(sed -n 's/^<!-- include \(.*\) -->$/\1/p' "$source" | xargs cat ../scripts/man.{sh,lua} "$source" | cksum)
    stamp=".\\\" Generated from $source by scripts/man.sh; its sources' checksum is $sum."
    if grep -qsxF "$stamp" "$page"; then continue; fi
    if (($#)); then
        echo "man/$page is out of date: run scripts/man.sh" >&2
        status=1
    else
        body=$(pandoc -f gfm -t man --lua-filter ../scripts/man.lua "$source" | sed -zE "$tidy")
        printf '%s\n' "$stamp" ".TH ${name^^} ${page##*.} 2026-12-25 gpufs" "$body" >"$page"
    fi
done
exit $status
