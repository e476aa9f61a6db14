/* The commonest function words of some languages. */
#ifndef LDX_INDEX_TEXT_STOP_WORDS_H
#define LDX_INDEX_TEXT_STOP_WORDS_H

/* In lower case, with a space before and after each. NULL if the language has no list. */
const char *ldx_stop_words_of(const char *language);

#endif
