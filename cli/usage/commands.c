/* What each command and flag is called, and what it is for. */
#include "usage/commands.h"

#include "console.h"
#include "run.h"
#include "usage/help.h"

#include <string.h>

const char ABOUT[] =
    "vector, text and scalar indexes on Iceberg, Delta Lake, Paimon, Lance and Parquet tables";

const char CONVENTIONS[] =
    "TABLE is a path, an s3://, gs://, az:// or abfss:// URL, or with --catalog a name such as "
    "db.docs; its format is detected. Results go to standard output, "
    "progress and warnings to standard error. Exit status: 0 done, 1 failed, 2 wrong call, 3 "
    "conflict with another writer.";

const char *const VARIABLES[][2] = {
    {"AWS_*", "the usual keys, profile, region and endpoint for S3; --storage wins over them"},
    {"GOOGLE_*, AZURE_*", "the usual credentials for Google Cloud Storage and Azure"},
    {"LAKEDEX_SIMD", "avx2 or scalar: a lesser set of kernels than the processor allows"},
    {"LUMINA_LIB_PATH", "the Lumina library or its folder, if not in a Python environment nearby"},
    {"TMPDIR", "the default of --temp-dir"},
    {"XDG_CACHE_HOME", "its folder lakedex holds hashes of column values, and is safe to delete"},
    {NULL},
};

const flag FLAGS[FLAG_ID_COUNT] = {
    [FLAG_VECTOR] = {"vector", "1,2,3", "one query vector", TO_COMMAND},
    [FLAG_QUERIES] =
        {"queries", "FILE",
         "query vectors in .npy, .fvecs, Parquet, JSON, JSON Lines or CSV; - is standard input",
         TO_COMMAND},
    [FLAG_LIKE_ROW] = {"like-row", "ID", "search with the vector of the row that has this _row_id"},
    [FLAG_EXCLUDE_SELF] = {"exclude-self", NULL, "leave out the row of --like-row"},
    [FLAG_TEXT] = {"text", "WORDS", "keywords to rank rows by; repeat it for more queries",
                   .repeats = true},
    [FLAG_TEXT_COLUMN] =
        {"text-column", "COLUMN",
         "where a hybrid search finds the keywords; may be a list, as title^2,body"},
    [FLAG_TEXT_WEIGHT] = {"text-weight", "W",
                          "fuse by scores, with this share from 0 to 1 for the keywords"},
    [FLAG_MATCH] = {"match", "HOW", "which of the keywords a row must have (default any)",
                    .choices = "any all phrase"},
    [FLAG_OPERATORS] = {"operators", NULL,
                        "take +required, -excluded, prefix* and phrases in quotes from the text"},
    [FLAG_LABELS] = {"labels", "FILE",
                     "queries and their relevant rows, in JSON Lines; - is standard input",
                     TO_COMMAND},
    [FLAG_ID_COLUMN] = {"id-column", "COLUMN", "what the labels know rows by (default _row_id)"},
    [FLAG_K] = {"k", "N", "rows for each query (default 10, or all with --within)", .letter = 'k'},
    [FLAG_WITHIN] = {"within", "DISTANCE", "only rows whose _distance is at most this"},
    [FLAG_OFFSET] = {"offset", "N", "skip this many of the best rows"},
    [FLAG_GROUP_BY] = {"group-by", "COLUMN", "only the best row for each value of this column"},
    [FLAG_WHERE] = {"where", "EXPR", "a SQL condition that rows must meet"},
    [FLAG_PARAM] = {"param", "NAME=VALUE",
                    "the value of $NAME in --where, with a list in JSON; may be repeated",
                    .repeats = true},
    [FLAG_SELECT] = {"select", "A,B", "columns to return; * is all of them", .repeats = true},
    [FLAG_RECALL] = {"recall", "0.95", "the share of the true nearest rows to aim for"},
    [FLAG_EXACT] = {"exact", NULL, "score every row, without the index"},
    [FLAG_REFINE] = {"refine", "N",
                     "rescore N times k candidates with their vectors from the table"},
    [FLAG_SAMPLES] = {"samples", "N", "rows to take as queries when there is no --queries"},
    [FLAG_COUNT] = {"count", NULL, "return only the number of rows"},
    [FLAG_LIMIT] = {"limit", "N", "return at most this many rows"},
    [FLAG_TIMEOUT] = {"timeout", "TIME", "give up after this long, such as 500ms or 5s"},
    [FLAG_TYPE] = {"type", "TYPE", "the index type, built in or from a plugin",
                   .choices =
                       "ivf-flat ivf-sq ivf-pq ivf-rq diskann hnsw lumina btree bitmap text ngram"},
    [FLAG_METRIC] =
        {"metric", "METRIC",
         "the distance; by default that of the index, then of the table options, then l2",
         .choices = "l2 cosine dot hamming"},
    [FLAG_NAME] = {"name", "NAME", "the name of the index, where the table format has names"},
    [FLAG_SHARD_ROWS] = {"shard-rows", "N", "cut segments every N row ids"},
    [FLAG_TASKS] = {"tasks", "N", "split the work into about this many segments"},
    [FLAG_PARTITION] = {"partition", "KEY=VALUE", "only this partition; may be repeated",
                        .repeats = true},
    [FLAG_REPLACE] = {"replace", NULL, "swap out the existing index in the same commit"},
    [FLAG_IF_LATEST] = {"if-latest", NULL,
                        "fail if the table has a newer version than the one read"},
    [FLAG_SIDECAR] = {"sidecar", NULL,
                      "record the index beside the table, unseen by other readers"},
    [FLAG_NATIVE] =
        {"native", NULL,
         "record the index in the table's manifest, and set the table options that it needs"},
    [FLAG_PURGE] = {"purge", NULL, "also take out deleted rows that the table's files still hold"},
    [FLAG_TARGET_BYTES] = {"target-bytes", "SIZE",
                           "merge segments up to about this size, such as 1G"},
    [FLAG_OLDER_THAN] = {"older-than", "TIME", "spare younger files (default 1d)"},
    [FLAG_DRY_RUN] = {"dry-run", NULL, "say what would be removed, and change nothing"},
    [FLAG_OPTION] = {"option", "KEY=VALUE",
                     "an option of the index type, such as nlist or nprobe; may be repeated",
                     .letter = 'o', .repeats = true},
    [FLAG_FORMAT] = {"format", "FORMAT", "by default a table on a terminal, else JSON Lines",
                     TO_COMMAND, .choices = "table jsonl csv arrow"},
    [FLAG_EXPLAIN] = {"explain", NULL, "say on standard error what was chosen and why"},
    [FLAG_AT] = {"at", "VERSION", "read this version, tag, branch or time of the table", TO_TABLE},
    [FLAG_INDEX_LOCATION] = {"index-location", "DIR",
                             "where the sidecar is, if not in its usual place", TO_TABLE},
    [FLAG_CATALOG] = {"catalog", "URL", "the Iceberg or Paimon REST catalog that has the table",
                      TO_SESSION},
    [FLAG_CATALOG_OPTION] =
        {"catalog-option", "KEY=VALUE",
         "a setting of the catalog, such as warehouse or token-file; may be repeated", TO_SESSION,
         .repeats = true},
    [FLAG_THREADS] = {"threads", "N", "threads to use (default: one for each core)", TO_SESSION},
    [FLAG_MEMORY] = {"memory", "SIZE", "the most memory to use, such as 2G (default: half of all)",
                     TO_SESSION},
    [FLAG_TEMP_DIR] = {"temp-dir", "DIR", "where to spill what does not fit in memory", TO_SESSION},
    [FLAG_CACHE_DIR] = {"cache-dir", "DIR", "where to keep what searches read from a cloud",
                        TO_SESSION},
    [FLAG_CACHE_DIR_BYTES] = {"cache-dir-bytes", "SIZE",
                              "the most to keep there (default: 32G, or half of the free space)",
                              TO_SESSION},
    [FLAG_STORAGE] = {"storage", "KEY=VALUE",
                      "a cloud's setting, such as region or endpoint; may be repeated", TO_SESSION,
                      .repeats = true},
    [FLAG_PLUGIN] = {"plugin", "LIBRARY", "load index types from a shared library; may be repeated",
                     TO_SESSION, .repeats = true},
    [FLAG_JSON] = {"json", NULL, "print a report that a program can read", TO_COMMAND},
    [FLAG_QUIET] = {"quiet", NULL, "print only results and errors", TO_COMMAND, 'q'},
    [FLAG_HELP] = {"help", NULL, "print this help", TO_COMMAND, 'h'},
};

#define TAKES(...) ((const flag_id[]){__VA_ARGS__, FLAG_HELP})
#define NO_FLAGS ((const flag_id[]){FLAG_HELP})
#define SESSION_FLAGS                                                                              \
    FLAG_CATALOG, FLAG_CATALOG_OPTION, FLAG_THREADS, FLAG_MEMORY, FLAG_TEMP_DIR, FLAG_CACHE_DIR,   \
        FLAG_CACHE_DIR_BYTES, FLAG_STORAGE, FLAG_PLUGIN, FLAG_JSON, FLAG_QUIET
#define TABLE_FLAGS SESSION_FLAGS, FLAG_INDEX_LOCATION
#define VERSION_FLAGS TABLE_FLAGS, FLAG_AT
#define ROW_FLAGS                                                                                  \
    VERSION_FLAGS, FLAG_WHERE, FLAG_PARAM, FLAG_SELECT, FLAG_FORMAT, FLAG_EXPLAIN, FLAG_TIMEOUT
#define VECTOR_FLAGS FLAG_QUERIES, FLAG_K, FLAG_REFINE, FLAG_OPTION
#define TEXT_FLAGS FLAG_TEXT_COLUMN, FLAG_TEXT_WEIGHT, FLAG_MATCH, FLAG_OPERATORS
#define BUILD_FLAGS                                                                                \
    VERSION_FLAGS, FLAG_TYPE, FLAG_METRIC, FLAG_NAME, FLAG_SHARD_ROWS, FLAG_TASKS, FLAG_PARTITION, \
        FLAG_REPLACE, FLAG_IF_LATEST, FLAG_SIDECAR, FLAG_NATIVE, FLAG_OPTION, FLAG_EXPLAIN

const command COMMANDS[] = {
    {"build", "TABLE COLUMN", "index a column and commit",
     "Without --type, the type is picked from the column. A second build covers new rows only; "
     "another type, metric or option needs --replace.",
     "lakedex build warehouse/db.db/docs embedding --metric cosine", TAKES(BUILD_FLAGS), run_build},
    {"search", "TABLE COLUMN", "find the best rows for vectors, keywords or both",
     "Give one of --vector, --queries and --like-row, or --text, or both for a hybrid search. A "
     "row "
     "has _query, _row_id, _distance (with --text, _score) and the selected columns. Rows that no "
     "index covers are scanned.",
     "lakedex search warehouse/db.db/docs embedding --vector 1,0,0,1 -k 5 --select title",
     TAKES(ROW_FLAGS, VECTOR_FLAGS, FLAG_VECTOR, FLAG_LIKE_ROW, FLAG_EXCLUDE_SELF, FLAG_WITHIN,
           FLAG_OFFSET, FLAG_GROUP_BY, FLAG_RECALL, FLAG_EXACT, FLAG_METRIC, FLAG_TEXT, TEXT_FLAGS),
     run_search},
    {"join", "TABLE COLUMN [OTHER_TABLE OTHER_COLUMN]", "find the nearest rows for every row",
     "A row has _left_row_id, _row_id, _distance and the selected columns. With one table, a row "
     "is not its own neighbour. With two, --where, --select, --at and --index-location are of the "
     "other table.",
     "lakedex join warehouse/db.db/docs embedding -k 1 --select title",
     TAKES(ROW_FLAGS, FLAG_K, FLAG_WITHIN, FLAG_RECALL, FLAG_EXACT, FLAG_REFINE, FLAG_METRIC,
           FLAG_OPTION),
     run_join},
    {"query", "TABLE", "list or count the rows that meet a condition",
     "A condition has comparisons, AND, OR, NOT, IN, BETWEEN, LIKE, IS NULL, arithmetic, and "
     "functions of text and lists. The answer is the "
     "same whichever indexes exist.",
     "lakedex query warehouse/db.db/docs --where \"price < 5 AND lang = 'en'\" --limit 3",
     TAKES(ROW_FLAGS, FLAG_COUNT, FLAG_LIMIT), run_query},
    {"info", "TABLE", "show columns, indexes and segments",
     "Covered rows are answered from an index. Uncovered and stale rows are scanned until the next "
     "build or optimize.",
     "lakedex info warehouse/db.db/docs", TAKES(VERSION_FLAGS), run_info},
    {"verify", "TABLE", "check every segment against its checksum and the data",
     "The exit status is 1 if there is a problem.", "lakedex verify warehouse/db.db/docs",
     TAKES(VERSION_FLAGS), run_verify},
    {"eval", "TABLE COLUMN", "measure recall against speed, or relevance",
     "The index is searched with rising effort and compared with exact search. Without --queries, "
     "rows of the table serve as queries. With --labels, it gives the nDCG of searches by "
     "keywords, "
     "by vectors and by both.",
     "lakedex eval warehouse/db.db/docs embedding -k 10",
     TAKES(VERSION_FLAGS, VECTOR_FLAGS, FLAG_WHERE, FLAG_PARAM, FLAG_RECALL, FLAG_SAMPLES,
           FLAG_LABELS, FLAG_ID_COLUMN, FLAG_GROUP_BY, TEXT_FLAGS),
     run_eval},
    {"optimize", "TABLE", "bring every index up to date",
     "Covers new rows, rebuilds stale segments, merges small ones, and takes out the rows that the "
     "table's files no longer hold.",
     "lakedex optimize warehouse/db.db/docs",
     TAKES(TABLE_FLAGS, FLAG_TARGET_BYTES, FLAG_PURGE, FLAG_EXPLAIN), run_optimize},
    {"drop", "TABLE COLUMN", "remove an index",
     "A type that lakedex cannot build is removed only if --type names it. The files stay for as "
     "long as an older version names them.",
     "lakedex drop warehouse/db.db/docs embedding",
     TAKES(TABLE_FLAGS, FLAG_TYPE, FLAG_PARTITION, FLAG_DRY_RUN), run_drop},
    {"gc", "TABLE", "delete index files that nothing names",
     "Only files that lakedex wrote are deleted, and none that a version, tag, branch or running "
     "build names.",
     "lakedex gc warehouse/db.db/docs --older-than 2h --dry-run",
     TAKES(TABLE_FLAGS, FLAG_OLDER_THAN, FLAG_DRY_RUN), run_gc},
    {"plan", "TABLE COLUMN", "split a build into tasks for many machines",
     "Prints the plan. Run each item of its \"tasks\" array with segment build, then commit the "
     "segments.",
     "lakedex plan warehouse/db.db/docs embedding --tasks 2 > plan.json", TAKES(BUILD_FLAGS),
     run_plan},
    {"segment build", "PLAN_FILE TASK_NUMBER", "run one task of a plan",
     "Writes the index files at their final place and prints the description of the segment. Tasks "
     "count from 0, and one that has finished is not done again.",
     "lakedex segment build plan.json 0 > segment0.json", TAKES(SESSION_FLAGS), run_segment_build},
    {"segment plan", "TABLE SEGMENT_FILE...", "plan the merging of segments",
     "Prints a plan whose tasks are run with segment build. Without --target-bytes each segment "
     "stays alone.",
     "lakedex segment plan warehouse/db.db/docs segment*.json --target-bytes 1G > merge.json",
     TAKES(TABLE_FLAGS, FLAG_TARGET_BYTES), run_segment_plan},
    {"commit", "TABLE SEGMENT_FILE...", "add built segments to the table in one version",
     "All of them are added or none. After a failure the table is unchanged, unless the error says "
     "otherwise. Committing the same segments again "
     "changes nothing.",
     "lakedex commit warehouse/db.db/docs segment*.json", TAKES(TABLE_FLAGS, FLAG_IF_LATEST),
     run_commit},
    {"plugin list", "", "list the index types that plugins provide",
     "The plugins that ship with lakedex are always there; --plugin adds others.",
     "lakedex plugin list", TAKES(FLAG_PLUGIN, FLAG_JSON), run_plugin_list},
    {"plugin check", "LIBRARY", "test a plugin against a scan",
     "Builds, searches and revises each of its index types on made-up rows, with the options of "
     "-o. LIBRARY may also be the name of a shipped plugin.",
     "lakedex plugin check ngram", TAKES(FLAG_OPTION, FLAG_JSON), run_plugin_check},
    {"completion", "SHELL", "print the completion script for bash, zsh or fish",
     "Load it from the start-up file of the shell.", "lakedex completion bash > lakedex.bash",
     NO_FLAGS, print_completion, "bash zsh fish"},
    {"manual", "", "print the manual page", "Read it with man -l lakedex.1.",
     "lakedex manual > lakedex.1", NO_FLAGS, print_manual},
};

const size_t COMMAND_COUNT = COUNT_OF(COMMANDS);

flag_id flag_named(const char *word) {
    flag_id id = 0;
    while (id < FLAG_ID_COUNT &&
           (word[1] == '-' ? strcmp(word + 2, FLAGS[id].name) != 0 : word[1] != FLAGS[id].letter))
        id++;
    return id;
}

bool command_takes(const command *entry, flag_id id) {
    const flag_id *taken = entry->flags;
    while (*taken != id && *taken != FLAG_HELP)
        taken++;
    return *taken == id;
}
