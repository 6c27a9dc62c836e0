#!/usr/bin/env bash
# The scores of each run behind docs/benchmarks.md. Once restored, compare.sh trains only the runs that are missing.
#   benchmarks/scores.sh restore riga lidc
#   benchmarks/scores.sh save riga
set -euo pipefail
archives="$(cd "$(dirname "$0")" && pwd)/scores"

action=${1:-}
shift || true
for table in "$@"; do
    case $action in
    restore) mkdir -p runs && tar -xJf "$archives/$table.tar.xz" -C runs --skip-old-files ;;
    save)
        (cd runs && find "$table" -name comparison.json -o -name 'scores-*.json') | sort |
            tar -cJf "$archives/$table.tar.xz.part" -C runs --owner=0 --group=0 --numeric-owner -T -
        mv "$archives/$table.tar.xz.part" "$archives/$table.tar.xz"
        ;;
    *) echo "Say restore or save, not $action" >&2 && exit 2 ;;
    esac
done
