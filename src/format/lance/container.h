/* What the reader and the writer both know of a Lance file's outer layout: pages and global
 * buffers, each column's metadata, a table of where those lie, another for the global buffers, and
 * the footer. */
#ifndef LDX_FORMAT_LANCE_CONTAINER_H
#define LDX_FORMAT_LANCE_CONTAINER_H

#define LDX_LANCE_MAGIC "LANC"
#define LDX_LANCE_ARRAY_ENCODING_URL "/lance.encodings.ArrayEncoding"

/* Field numbers of ColumnMetadata, Page, Encoding, FileDescriptor and Schema. */
enum { LDX_LANCE_COLUMN_ENCODING = 1, LDX_LANCE_COLUMN_PAGES };
enum {
    LDX_LANCE_PAGE_OFFSETS = 1,
    LDX_LANCE_PAGE_SIZES,
    LDX_LANCE_PAGE_ROWS,
    LDX_LANCE_PAGE_ENCODING,
    LDX_LANCE_PAGE_PRIORITY
};
enum { LDX_LANCE_ENCODING_DIRECT = 2 };
enum { LDX_LANCE_DESCRIPTOR_SCHEMA = 1, LDX_LANCE_DESCRIPTOR_ROWS };
enum { LDX_LANCE_SCHEMA_METADATA = 5 };

/* The cases of a 2.0 ArrayEncoding, and of its Nullable. */
enum {
    LDX_LANCE_ARRAY_FLAT = 1,
    LDX_LANCE_ARRAY_NULLABLE,
    LDX_LANCE_ARRAY_FIXED_SIZE_LIST,
    LDX_LANCE_ARRAY_LIST,
    LDX_LANCE_ARRAY_BINARY = 6,
    LDX_LANCE_ARRAY_DICTIONARY
};
enum { LDX_LANCE_NO_NULLS = 1, LDX_LANCE_SOME_NULLS, LDX_LANCE_ALL_NULLS };

#endif
