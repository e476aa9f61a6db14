/* Articles, and the plainest conjunctions, prepositions, pronouns and forms of "to be". The lists
 * are short, since a word in one can never be found. A change needs a new LDX_ANALYSER_VERSION. */
#include "index/text/stop_words.h"

#include "base/context.h"

#include <string.h>

static const char *const lists[][2] = {
    {"danish", " af at de den der det du en er et for fra han har hun i jeg med men og om på som "
               "til var vi "},
    {"dutch", " aan als bij dat de die dit een en er het hij ik in is je maar met of om op te van "
              "voor was ze zijn "},
    {"english", " a an and are as at be been by for from in is it its of on or s that the these "
                "this those to was were with "},
    {"finnish", " että hän he ja joka kuin kun me mutta ne oli olla on ovat se tai tämä te "},
    {"french", " à au aux avec c ce ces cette d dans de des du elle en est et il ils j je l la le "
               "les ou par pour qu que qui s se sont sur un une "},
    {"german", " als am an auf aus bei das dass dem den der des die ein eine einem einen einer "
               "eines er es für im in ist mit oder sich sie sind und vom von war zu zum zur "},
    {"italian",
     " a al alla che con d da dal dei del dell della delle di e è ed gli i il in l la le "
     "lo nel nella o per si sono su un una uno "},
    {"norwegian", " å at av de den det du ei en er et for fra han har hun i jeg med men og om på "
                  "som til var vi "},
    {"portuguese", " a à ao aos as com da das de do dos e é em na nas no nos o os ou para por que "
                   "são se um uma "},
    {"russian", " а бы был была были было в во для же за и из или к как на но о об он она они оно "
                "от по при с со то у что это "},
    {"spanish", " a al con de del el en es la las lo los o para por que se son su sus un una unas "
                "unos y "},
    {"swedish", " är att av de den det du en ett för från han har hon i jag med men och om på som "
                "till var vi "},
};

const char *ldx_stop_words_of(const char *language) {
    for (size_t at = 0; at < LDX_COUNT_OF(lists); at++)
        if (strcmp(lists[at][0], language) == 0)
            return lists[at][1];
    return NULL;
}
