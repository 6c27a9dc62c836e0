#!/usr/bin/env bash
# The scores of each run behind docs/benchmarks.md. Once restored, compare.sh trains only the runs that are missing.
#   benchmarks/scores.sh restore riga lidc
#   benchmarks/scores.sh save riga
# save adds to an archive. To drop a run, delete the archive first.
set -euo pipefail
archives="$(cd "$(dirname "$0")" && pwd)/scores"

restore() {
    mkdir -p runs && tar -xJf "$archives/$1.tar.xz" -C runs --skip-old-files
}

save() {
    if [[ -f $archives/$1.tar.xz ]]; then restore "$1"; fi
    (cd runs && find "$1" -name comparison.json -o -name 'scores-*.json') | sort |
        tar -cJf "$archives/$1.tar.xz.part" -C runs --owner=0 --group=0 --numeric-owner -T -
    mv "$archives/$1.tar.xz.part" "$archives/$1.tar.xz"
}

if [[ $# -lt 2 || ($1 != restore && $1 != save) ]]; then
    echo "Usage: $0 restore|save TABLE..." >&2 && exit 2
fi
for table in "${@:2}"; do "$1" "$table"; done
