#!/usr/bin/env bash
# The comparisons of docs/benchmarks.md. Each goes on where it stopped.
#   RATERSEG_DATA=data/ benchmarks/compare.sh riga lidc isic2017 cells-hidden cells chase
set -euo pipefail

compare() {
    local data=$1 steps=$2
    shift 2
    raterseg compare "${RATERSEG_DATA:?Set it to the folder of the data sets}/$data" -o "runs/$table" \
        --size 128 --steps "$steps" "$@"
}

for table in "$@"; do
    case $table in
    riga)
        compare riga 300 --no-patches --seeds 3 --reference tab \
            --methods prism,prism:names=hidden:styles=3,tab,tab:steps=600 \
            --methods multi-net,mh-unet,mv-unet,mr-net,cm-net,padl,avap \
            --methods "$(printf 'tab:ablation=%s:seeds=1,' no-preference no-stochastic diagonal low-rank)" --samples 8
        ;;
    lidc)
        compare lidc 500 --no-patches --styles 4 --samples 4 \
            --methods prism:seeds=3,thresholds,mhp,styleseg,ssn,naive,naive:steps=1500
        ;;
    isic2017)
        compare isic2017 500 --no-patches --ignore-raters --styles 2,3,4,6,8,10 --reference naive \
            --methods "$(printf 'prism:styles=3:seeds=3:spread=%s,' 1 0.5 0.25 0.1)" \
            --methods "$(printf 'thresholds:styles=3:spread=%s,' 1 0.75 0.5 0.25)" \
            --methods naive,mhp,styleseg,less-is-more,rand-annot-id,d-lema
        ;;
    cells-hidden)
        compare cells 300 --no-patches --ignore-raters --styles 3 --by rater,tool --reference naive \
            --methods prism,thresholds,mhp,naive,less-is-more,rand-annot-id,d-lema,ssn \
            --methods "$(printf 'styleseg:styles=%s,' 1 2 3 4)"
        ;;
    cells) compare cells 300 --no-patches --methods prism:seeds=3,tab,padl,mv-unet ;;
    chase) compare chase 500 --methods prism:seeds=3,tab,padl,mv-unet ;;
    *) echo "Unknown table: $table" >&2 && exit 2 ;;
    esac
done
