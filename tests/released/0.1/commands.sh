# Commands as they were written for lakedex 0.1. They run beside the stored tables, and each report
# that they leave must have the fields that names.txt records.
set -eu
table=paimon/db.db/rows
vector=1,0,0,0,0,0,0,0
plugin="--plugin ./plugin.so"
mkdir reports

exits_with() {
    wanted=$1 status=0
    shift
    "$@" || status=$?
    [ $status = "$wanted" ]
}

lakedex info $table $plugin --json > reports/info.json
lakedex search $table ivf_rq --vector $vector -k 3 --where "category = 'a'" --select id,title \
    --recall 0.9 --refine 2 --explain --json > reports/search.json
lakedex query $table --where "price < 100" --count --json > reports/query.json
lakedex eval $table ivf_flat --samples 5 -k 3 --json > reports/eval.json
lakedex plugin list $plugin --json > reports/plugin-list.json
lakedex plugin check ./plugin.so --json > reports/plugin-check.json

[ "$(lakedex query $table --at 1 --where "id > 41" --select id --limit 1)" = '{"_row_id":42,"id":42}' ]
[ "$(lakedex search $table ivf_sq --like-row 42 -k 1 --exact --metric l2 --format csv)" = \
    "_query,_row_id,_distance
0,42,0.0" ]
[ "$(echo "[$vector]" | lakedex search $table ivf_pq --queries - -o nprobe=2 --format jsonl | wc -l)" = 10 ]
[ "$(lakedex --complete search t v --metric c)" = cosine ] # Saved completion scripts call this.

lakedex plan $table pending --type ivf-sq --metric dot --shard-rows 150 -o nlist=2 > plan.json
lakedex segment build plan.json 0 --threads 1 --memory 256M --temp-dir . > segment-0.json
lakedex segment build - 1 < plan.json > segment-1.json
lakedex segment plan $table segment-0.json segment-1.json --target-bytes 1G > merge.json
lakedex segment build merge.json 0 > merged.json
lakedex commit $table merged.json --if-latest --json > reports/commit.json

lakedex build $table pending --replace --tasks 2 --quiet --json > reports/build.json
lakedex build $table id --type btree --index-location elsewhere
lakedex drop $table pending --type ivf-sq --json > reports/drop.json
lakedex optimize $table $plugin --target-bytes 1G --json > reports/optimize.json
lakedex gc $table --older-than 2h --dry-run --json > reports/gc.json
lakedex verify $table $plugin

exits_with 1 lakedex info absent
exits_with 2 lakedex build $table absent
exits_with 3 lakedex build $table id --sidecar --at 1 --if-latest
rm $table/index/btree-*
exits_with 1 lakedex verify $table --json > reports/verify.json
