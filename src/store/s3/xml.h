/* As much XML as S3's replies need: elements that never nest in their own kind, and escaped text.
 */
#ifndef LDX_STORE_S3_XML_H
#define LDX_STORE_S3_XML_H

#include "base/buffer.h"

#include <time.h>

/* Finds the next element of this name at any depth, and moves `rest` past it. */
bool ldx_xml_next(ldx_bytes *rest, const char *name, ldx_bytes *content);
bool ldx_xml_has(ldx_bytes xml, const char *name);
/* The unescaped text of the first such element. False, with `text` empty, if there is none, it is
 * malformed, or it does not fit. */
bool ldx_xml_text(ldx_bytes xml, const char *name, char *text, size_t capacity);
/* Reads a time such as 2013-05-24T00:00:00.000Z, without its fraction. */
bool ldx_xml_parse_time(const char *text, time_t *time);
void ldx_xml_put_escaped(ldx_context *ctx, ldx_buffer *xml, const char *text);

#endif
