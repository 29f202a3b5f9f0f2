#include "base/json.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

json_t *gn_json_text(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    char *escaped = gn_alloc(GN_ESCAPED_SIZE(strlen(text)), 1);
    gn_escape(escaped, text, strlen(text));
    string = json_string(escaped);
    free(escaped);
    return string;
}
