/* Follows Hadoop's convention that names starting with a dot or an underscore are not data. Writers
 * name their data files in every way, so only a name that says what else a file is rules it out. */
#include "table/folder/names.h"

#include "base/text.h"
#include "table/sidecar/folders.h"

#include <strings.h>

/* Lists of extensions, with a space after each. */
static const char PARQUET[] = ".parquet .parq .pq .pqt ";
static const char CODECS[] = ".br .brotli .gz .gzip .lz4 .snappy .zst .zstd ";
static const char NOT_DATA[] =
    /* Copies, and files that are still being written. */
    "._copying_ .bak .crdownload .inprogress .old .orig .part .partial .temp .tmp "
    /* Common neighbours, which would cost a request each to look into. */
    ".crc .csv .flac .html .jpeg .jpg .json .jsonl .log .md .mp3 .mp4 .npy .pdf .png .py .tsv .txt "
    ".wav .webp .xml .yaml .yml ";

/* Whether the first `*length` characters of the name end in one of the extensions, which is then
 * taken off. */
static bool strip(const char *name, size_t *length, const char *extensions) {
    for (const char *end; (end = strchr(extensions, ' ')); extensions = end + 1) {
        size_t size = (size_t)(end - extensions);
        if (size <= *length && strncasecmp(name + *length - size, extensions, size) == 0) {
            *length -= size;
            return true;
        }
    }
    return false;
}

ldx_folder_role ldx_folder_role_of(const ldx_entry *entry) {
    const char *name = entry->name;
    bool is_partition = entry->is_folder && strchr(name, '=');
    if (name[0] == '.' || (name[0] == '_' && !is_partition) ||
        (entry->is_folder && ldx_ends_with(name, LDX_SIDECAR_SUFFIX)))
        return LDX_ROLE_HIDDEN;
    if (entry->is_folder)
        return LDX_ROLE_FOLDER;
    size_t length = strlen(name);
    strip(name, &length, CODECS);
    if (strip(name, &length, PARQUET))
        return LDX_ROLE_DATA;
    return strip(name, &length, NOT_DATA) || ldx_ends_with(name, "~") ? LDX_ROLE_OTHER
                                                                      : LDX_ROLE_UNKNOWN;
}

ldx_status ldx_folder_has_magic(ldx_context *ctx, ldx_store *store, const char *path, bool *found) {
    char magic[4];
    ldx_reader *reader;
    LDX_TRY(ldx_reader_open(ctx, store, path, &reader));
    ldx_status status = ldx_reader_read(ctx, reader, 0, sizeof magic, magic);
    ldx_reader_close(reader);
    /* The second is of an encrypted file, which must be refused and not skipped. */
    *found = status == LDX_OK &&
             (memcmp(magic, "PAR1", sizeof magic) == 0 || memcmp(magic, "PARE", sizeof magic) == 0);
    return status == LDX_BAD_DATA ? LDX_OK : status;
}
