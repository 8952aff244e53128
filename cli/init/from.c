/* init --from: reads a file as YAML or as shell text. */
#include <string.h>

#include "cli/init/oidc.h"
#include "cli/init/shell_words.h"
#include "common/nolibs/bounds.h"
#include "common/util/file.h"
#include "common/util/text.h"

static bool read_file(struct error *error, const char *path, struct list *out)
{
    struct list words = {0};
    struct bytes content;

    if (!file_read(error, file_open_any, path, MAX_YAML_BYTES, &content))
        return false;

    const char *after_mark = text_after(content.data, "\xef\xbb\xbf");
    const struct node text = {
        .kind = NODE_TEXT, .file = path, .line = 1, .text = after_mark ? after_mark : content.data};
    bool has_nul = strlen(content.data) != content.size; /* libyaml reads UTF-16, or says what is wrong */

    if (!has_nul && !search_is_yaml(text.text)) {
        if (!strstr(text.text, "--"))
            return TREE_FAIL(error, &text, NO_SETTINGS);
        return shell_words_split(error, &text, &words) && flags_read(error, &text, &words, out);
    }

    const struct node *documents = tree_parse_documents(error, path, content);
    if (!documents)
        return false;
    if (documents->first->value->text && has_nul)
        return TREE_FAIL(error, documents, "the file is in UTF-16; save it as UTF-8 text");
    return search_documents(error, documents, out);
}

bool init_from(struct config_writer *writer, const struct init_request *request)
{
    struct list found = {0};

    if (!read_file(writer->error, text_is(request->from, "-") ? "/dev/stdin" : request->from, &found))
        return false;
    if (request->ca && found.count > 1)
        return FAIL(writer->error, REASON_CONFIG, "%s has %zu issuers, and --ca-file cannot say which it is for",
                    request->from, found.count);
    writer_line(writer, "issuers:");
    for (size_t i = 0; i < found.count; i++)
        if (!oidc_write(writer, found.at[i], request))
            return false;
    return true;
}
