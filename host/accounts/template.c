/* The template of new accounts: from the config, and in the NSS module's file. */
#include "host/accounts/template.h"

#include <grp.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/util/bytes.h"
#include "common/util/text.h"

#define USERADD_DEFAULTS "/etc/default/useradd"

enum {
    DEFAULT_UID_MAX = 60000
};

const struct source *template_source(const struct config *config)
{
    FOR_EACH (const struct source *source, &config->sources)
        if (source->own_account && source->own_account->create)
            return source;
    return NULL;
}

/* See `listed` in struct account_template. */
static struct bytes listed_accounts(const struct config *config)
{
    struct list names = {0};

    FOR_EACH (const struct role *role, &config->roles)
        list_extend(&names, &role->accounts);
    return bytes_pack(&names);
}

const char *template_useradd_default(const char *key, const char *fallback)
{
    const struct list lines = file_read_lines(USERADD_DEFAULTS);
    const char *value = NULL;

    FOR_EACH (const char *line, &lines)
        if (text_after(line, key))
            value = text_trim(text_after(line, key));
    if (!value || !*value)
        return fallback;
    return value;
}

uid_t template_useradd_last_uid(void)
{
    const struct list lines = file_read_lines("/etc/login.defs");
    uid_t last = DEFAULT_UID_MAX;

    FOR_EACH (const char *line, &lines) {
        const struct list words = text_split(line, SPACES "\"");

        if (words.count > 1 && text_is(words.at[0], "UID_MAX"))
            last = (uid_t)strtoul(words.at[1], NULL, 0);
    }
    return last;
}

/* Each line of uid_map has the first uid inside the namespace, the first uid outside, and a count. No lines overlap. */
bool template_check_uid_map(struct error *error, const struct own_account *own)
{
    const struct list lines = file_read_lines("/proc/self/uid_map");
    const int64_t first = own->uid_range.first, end = (int64_t)own->uid_range.last + 1;
    int64_t mapped = 0;

    FOR_EACH (const char *line, &lines) {
        const struct list words = text_split(line, " ");
        int64_t from = strtoll(words.at[0], NULL, 10), to = from + strtoll(words.at[2], NULL, 10);

        if (from < first)
            from = first;
        if (to > end)
            to = end;
        if (to > from)
            mapped += to - from;
    }
    if (lines.count == 0 || mapped == end - first)
        return true;
    error_set(error, REASON_CONFIG, "this container cannot use all uids from %u to %u", own->uid_range.first,
              own->uid_range.last);
    return ADVISE(error, "give ownAccount a range that /proc/self/uid_map has, such as uidRange: [20000, 59999], and "
                         "set UID_MAX 19999 in /etc/login.defs");
}

bool template_from_config(struct error *error, const struct config *config, struct account_template *out)
{
    const struct own_account *own = template_source(config)->own_account;
    const struct group *group = getgrnam(own->member_of);

    if (!group) {
        error_set(error, REASON_CONFIG, "the memberOf group \"%s\" does not exist", own->member_of);
        return ADVISE(error, "create it with groupadd");
    }
    if (group->gr_gid == 0) {
        error_set(error, REASON_CONFIG, "the memberOf group \"%s\" is root's group", own->member_of);
        return ADVISE(error, "give new accounts a group of their own");
    }
    *out = (struct account_template){.config = config->node->file,
                                     .first_uid = own->uid_range.first,
                                     .last_uid = own->uid_range.last,
                                     .gid = group->gr_gid};
    out->home_base = template_useradd_default("HOME=", "/home");
    out->shell = own->shell ? own->shell : template_useradd_default("SHELL=", "/bin/sh");
    out->listed = listed_accounts(config);
    if (!provisional_path_is_valid(out->home_base) || !provisional_path_is_valid(out->shell)) {
        error_set(error, REASON_CONFIG, "HOME or SHELL in " USERADD_DEFAULTS " is not an absolute path");
        return ADVISE(error, "write it without quotes, as in HOME=/home");
    }
    if (access(out->shell, X_OK) != 0) {
        error_set(error, REASON_CONFIG, "the shell %s is missing, or cannot be run", out->shell);
        return ADVISE(error, "install it, or set another shell in ownAccount");
    }
    return template_check_uid_map(error, own);
}

struct bytes template_encode(const struct account_template *template)
{
    struct frame frame = {.field = {
                              [TEMPLATE_CONFIG] = bytes_of(template->config),
                              [TEMPLATE_HOME_BASE] = bytes_of(template->home_base),
                              [TEMPLATE_SHELL] = bytes_of(template->shell),
                              [TEMPLATE_LISTED] = template->listed,
                          }};

    frame_set_number(&frame, TEMPLATE_FIRST_UID, template->first_uid);
    frame_set_number(&frame, TEMPLATE_LAST_UID, template->last_uid);
    frame_set_number(&frame, TEMPLATE_GID, template->gid);
    return frame_bytes(&frame);
}

bool template_read(struct account_template *out)
{
    struct bytes content;

    return file_read(IGNORE_ERROR, file_open_safe, TEMPLATE_PATH, MAX_FRAME_BYTES, &content) &&
           provisional_decode(content, out);
}
