#!/usr/bin/env bash
# The comparisons of docs/benchmarks.md. Each goes on where it stopped. Run nothing beside them, as most are timed.
#   RATERSEG_DATA=data/ benchmarks/compare.sh riga cells lidc isic2017 tab
set -euo pipefail

compare() {
    local data=$1
    shift
    raterseg compare "${RATERSEG_DATA:?Set it to the folder of the data sets}/$data" -o "runs/$table" "$@"
}

with_names=mv-unet:dice_weight=1,mh-unet,cm-net,padl,d-persona
small=(--size 64 --no-patches --minutes 0.5 --cross-validate 2 --seeds 3)
for table in "$@"; do
    case $table in
    riga) compare riga "${small[@]}" --methods "prism,prism:names=hidden:styles=3,$with_names" ;;
    cells) compare cells "${small[@]}" --methods "prism,$with_names" ;;
    lidc)
        compare lidc --size 64 --no-patches --minutes 1 --styles 4 --samples 4 \
            --methods prism,thresholds:dice_weight=1,mhp,styleseg,prob-unet,d-persona:personal=false:beta=1
        ;;
    isic2017)
        compare isic2017 --size 96 --no-patches --minutes 2 --ignore-raters --styles 3 \
            --methods prism,thresholds:dice_weight=1,mhp,styleseg
        ;;
    tab) compare riga --size 128 --no-patches --minutes 4 --methods prism,tab,multi-net ;;
    tab-parts)
        compare riga --size 128 --no-patches --steps 300 --samples 8 --methods tab:seeds=3 \
            --methods "$(printf 'tab:ablation=%s,' no-preference no-stochastic diagonal low-rank)"
        ;;
    many-styles)
        compare isic2017 --size 128 --no-patches --steps 500 --ignore-raters --styles 2,3,4,6,8,10 --methods naive,mhp,styleseg
        ;;
    cells-hidden)
        compare cells --size 128 --no-patches --steps 300 --ignore-raters --styles 3 --by rater,tool \
            --methods naive,prism,thresholds,mhp,less-is-more,rand-annot-id,d-lema,ssn \
            --methods "$(printf 'styleseg:styles=%s,' 1 2 3 4)"
        ;;
    *) echo "Unknown table: $table" >&2 && exit 2 ;;
    esac
done
