/* The targets by name. Those that share a function differ in which file of a table is the subject.
 */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    fuzz_fn *run;
} targets[] = {
    {"arrow", fuzz_arrow},
    {"avro", fuzz_avro},
    {"bitmap-lance", fuzz_scalar_index},
    {"bitmap-paimon", fuzz_scalar_index},
    {"btree-lance", fuzz_scalar_index},
    {"btree-paimon", fuzz_scalar_index},
    {"clouds", fuzz_clouds},
    {"compression", fuzz_compression},
    {"delta-metadata", fuzz_metadata},
    {"descriptor", fuzz_descriptor},
    {"diskann", fuzz_vector_index},
    {"hnsw", fuzz_vector_index},
    {"iceberg-metadata", fuzz_metadata},
    {"ivf-lance", fuzz_vector_index},
    {"ivf-paimon", fuzz_vector_index},
    {"json", fuzz_json},
    {"lance-metadata", fuzz_metadata},
    {"lance-pages", fuzz_lance_file},
    {"ngram", fuzz_scalar_index},
    {"paimon-metadata", fuzz_metadata},
    {"parquet", fuzz_parquet},
    {"plan", fuzz_plan},
    {"queries", fuzz_queries},
    {"roaring", fuzz_roaring},
    {"sidecar", fuzz_metadata},
    {"sql", fuzz_sql},
    {"substrait", fuzz_substrait},
    {"text", fuzz_text_index},
    {"words", fuzz_text_words},
};

fuzz_fn *fuzz_target(const char *name) {
    for (size_t at = 0; name && at < LDX_COUNT_OF(targets); at++)
        if (strcmp(name, targets[at].name) == 0)
            return targets[at].run;
    fputs("name one of these targets:", stderr);
    for (size_t at = 0; at < LDX_COUNT_OF(targets); at++)
        fprintf(stderr, " %s", targets[at].name);
    fputs("\n", stderr);
    _Exit(2);
}

void fuzz_finding(const char *what, const char *detail) {
    fprintf(stderr, "%s: %s\n", what, detail);
    abort();
}
