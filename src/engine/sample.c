/* Stratified sampling in runs: the rows are cut into equal strata, and each gives one run that
 * starts at a random place. */
#include "base/random.h"
#include "engine/scan.h"

/* A run decodes about one page for nothing, so runs should be a few pages long. But a table sorted
 * by cluster needs many of them, and a small table is read whole whatever is asked. */
enum { RUN_BYTES = 2 << 20, LEAST_RUNS = 128, SMALL_TABLE_BYTES = 32 << 20 };

/* Goes through the rows of a set by their rank in it. */
typedef struct rank_walk {
    const ldx_rowset *rows;
    ldx_range run;
    uint64_t rank; /* of the run's first row */
} rank_walk;

static ldx_status add_ranks(ldx_context *ctx, rank_walk *walk, ldx_range ranks,
                            ldx_rowset *sample) {
    while (ranks.count > 0) {
        while (ranks.first >= walk->rank + walk->run.count) {
            walk->rank += walk->run.count;
            if (!ldx_rowset_next_run(walk->rows, walk->rows->size, &walk->run))
                return LDX_OK;
        }
        uint64_t skipped = ranks.first - walk->rank;
        uint64_t count = LDX_MIN(ranks.count, walk->run.count - skipped);
        LDX_TRY(ldx_rowset_add_range(ctx, sample, (ldx_range){walk->run.first + skipped, count}));
        ranks = (ldx_range){ranks.first + count, ranks.count - count};
    }
    return LDX_OK;
}

/* Piece `at` of `total` cut into `pieces` nearly equal ones. */
static ldx_range piece_of(uint64_t total, uint64_t pieces, uint64_t at) {
    uint64_t size = total / pieces, longer = total % pieces;
    return (ldx_range){at * size + LDX_MIN(at, longer), size + (at < longer)};
}

ldx_status ldx_sample_rows(ldx_context *ctx, const ldx_rowset *rows, uint64_t wanted,
                           size_t bytes_per_row, uint64_t seed, ldx_rowset *sample) {
    uint64_t total = ldx_rowset_count(rows);
    if (wanted >= total)
        return ldx_rowset_copy(ctx, sample, rows);
    LDX_TRY(ldx_rowset_init(ctx, sample, rows->size));
    uint64_t runs = wanted;
    if (total * bytes_per_row > SMALL_TABLE_BYTES)
        runs = LDX_MIN(wanted, LDX_MAX(wanted * bytes_per_row / RUN_BYTES, LEAST_RUNS));
    rank_walk walk = {rows};
    for (uint64_t at = 0; at < runs; at++) {
        ldx_range stratum = piece_of(total, runs, at);
        uint64_t count = piece_of(wanted, runs, at).count;
        uint64_t start = stratum.first + ldx_random_next(&seed) % (stratum.count - count + 1);
        LDX_TRY(add_ranks(ctx, &walk, (ldx_range){start, count}, sample));
    }
    return LDX_OK;
}
