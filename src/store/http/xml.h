/* As much XML as the clouds' replies need: elements that never nest in their own kind, and escaped
 * text.
 */
#ifndef LDX_STORE_HTTP_XML_H
#define LDX_STORE_HTTP_XML_H

#include "base/buffer.h"

/* Finds the next element of this name at any depth, and moves `rest` past it. */
bool ldx_xml_next(ldx_bytes *rest, const char *name, ldx_bytes *content);
bool ldx_xml_has(ldx_bytes xml, const char *name);
/* The unescaped text of the first such element. False, with `text` empty, if there is none, it is
 * malformed, or it does not fit. */
bool ldx_xml_text(ldx_bytes xml, const char *name, char *text, size_t capacity);
void ldx_xml_put_escaped(ldx_context *ctx, ldx_buffer *xml, const char *text);

#endif
