/* init --from: finds which form a file has, and where in it the settings are. */
#include <string.h>

#include "common/base/bounds.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "tools/cli/init/oidc.h"
#include "tools/cli/init/words.h"

#define FORMS                                                                                                          \
    "give an AuthenticationConfiguration, kube-apiserver's pod manifest or its --oidc-* flags, or OKE's "              \
    "openIdConnectTokenAuthenticationConfig"

static bool starts_with_key(const char *line)
{
    const char *rest = line + strspn(line, LOWER UPPER DIGITS "-_.\"'");

    rest += strspn(rest, " ");
    return *rest == ':' && strchr(SPACES "{\"", rest[1]);
}

/* Goes by looks, so that broken YAML is reported as such and not read as shell text. */
static bool is_yaml(const char *text)
{
    for (text += strspn(text, SPACES); *text == '#' || text_after(text, "---"); text += strspn(text, SPACES))
        text += *text == '#' ? strcspn(text, "\r\n") : strlen("---");
    /* A bracket before a capital starts a section of a systemd unit. */
    if (*text == '{' || (*text == '[' && !strchr(UPPER, text[1])) || text_after(text, "- "))
        return true;
    while (*text && !starts_with_key(text)) {
        text += strcspn(text, "\r\n");
        text += strspn(text, SPACES);
    }
    return *text != '\0';
}

/* What a tree holds, at any depth: kubectl and the OCI CLI wrap objects in others. */
struct finds {
    struct list oke, containers, api_servers;
    const struct node *stray; /* a key of OKE's settings that is outside them */
};

static void search(struct job *job, const struct node *node, bool is_root, struct finds *finds)
{
    const struct node *stray = NULL;

    if (tree_get(node, "command") || tree_get(node, "args")) {
        list_add(job, text_is(tree_text(node, "name"), "kube-apiserver") ? &finds->api_servers : &finds->containers,
                 node);
        return;
    }
    for (const struct entry *entry = node->first; entry; entry = entry->next) {
        const char *key = entry->key ? oke_key(job, entry->key->text) : NULL;

        if (text_is(key, "isOpenIdConnectAuthEnabled") || (is_root && text_is(key, "issuerUrl"))) {
            list_add(job, &finds->oke, node);
            return;
        }
        if (oke_is_setting(key) && entry->value->kind != NODE_NULL)
            stray = entry->key;
        if (text_is(key, "openIdConnectTokenAuthenticationConfig"))
            list_add(job, &finds->oke, entry->value);
        else
            search(job, entry->value, false, finds);
    }
    if (stray)
        finds->stray = stray;
}

static bool check_single(struct job *job, const struct list *found, const char *what)
{
    return found->count == 1 || TREE_FAIL(job, found->at[1], "a second %s starts here; keep one", what);
}

static bool read_tree(struct job *job, const struct node *root, struct list *out)
{
    struct finds finds = {0};
    struct list words = {0};

    if (tree_get(root, "jwt") || text_is(tree_text(root, "kind"), "AuthenticationConfiguration"))
        return authentication_read(job, root, out);
    /* kubelogin's arguments look like the server's flags, but say nothing of usernames or groups. */
    if (tree_get(root, "contexts"))
        return TREE_FAIL(job, root, "this is a kubeconfig; give it as --kubeconfig, or its provider as --issuer");
    if (root->kind == NODE_LIST && root->first && root->first->value->text)
        return words_of_list(job, root, &words) && flags_read(job, root, &words, out);

    search(job, root, true, &finds);

    const struct list *containers = finds.api_servers.count ? &finds.api_servers : &finds.containers;
    if (containers->count)
        return check_single(job, containers, "container that could be kube-apiserver") &&
               words_of_list(job, tree_get(containers->at[0], "command"), &words) &&
               words_of_list(job, tree_get(containers->at[0], "args"), &words) &&
               flags_read(job, containers->at[0], &words, out);
    if (finds.oke.count && finds.stray)
        return TREE_FAIL(job, finds.stray, "%s is outside openIdConnectTokenAuthenticationConfig; move it in",
                         finds.stray->text);
    if (finds.oke.count)
        return check_single(job, &finds.oke, "cluster's OIDC settings") && oke_read(job, finds.oke.at[0], out);
    return TREE_FAIL(job, root, "found no OIDC settings; " FORMS);
}

static bool read_file(struct job *job, const char *path, struct list *out)
{
    struct list words = {0};
    struct bytes content;

    if (!file_read(job, path, MAX_YAML_BYTES, &content))
        return false;

    const char *after_mark = text_after(content.data, "\xef\xbb\xbf");
    const struct node text = {
        .kind = NODE_TEXT, .file = path, .line = 1, .text = after_mark ? after_mark : content.data};
    bool has_nul = strlen(content.data) != content.size; /* libyaml reads UTF-16, or says what is wrong */

    if (!has_nul && !is_yaml(text.text))
        return strstr(text.text, "--") ? words_split(job, &text, &words) && flags_read(job, &text, &words, out)
                                       : TREE_FAIL(job, &text, "found no OIDC settings; " FORMS);

    const struct node *root = tree_parse(job, path, content);
    if (root && root->text && has_nul)
        return TREE_FAIL(job, root, "the file is in UTF-16; save it as UTF-8 text");
    return root && read_tree(job, root, out);
}

bool init_from(struct page *page, const struct init_request *request)
{
    struct list found = {0};

    if (!read_file(page->job, text_is(request->from, "-") ? "/dev/stdin" : request->from, &found))
        return false;
    if (request->ca && found.count > 1)
        return FAIL(page->job, REASON_CONFIG, "%s has %zu issuers, and --ca-file cannot say which it is for",
                    request->from, found.count);
    page_line(page, "issuers:");
    for (size_t i = 0; i < found.count; i++)
        if (!oidc_write(page, found.at[i], request))
            return false;
    return true;
}
