#include "common/accounts/template.h"

#include <grp.h>
#include <unistd.h>

#include "common/base/fields.h"
#include "common/base/text.h"

#define USERADD_DEFAULTS "/etc/default/useradd"

const struct source *template_source(const struct config *config)
{
    for (size_t i = 0; i < config->sources.count; i++) {
        const struct source *source = config->sources.at[i];

        if (source->own_account && source->own_account->create)
            return source;
    }
    return NULL;
}

struct bytes template_listed(const struct config *config)
{
    struct list names = {0};

    for (size_t i = 0; i < config->roles.count; i++)
        list_extend(&names, &((const struct role *)config->roles.at[i])->accounts);
    return bytes_pack(&names);
}

static const char *useradd_default(const char *key, const char *fallback)
{
    const char *text = file_read_text(IGNORE_ERROR, file_open_any, USERADD_DEFAULTS), *value = NULL;
    const struct list lines = text_split(text ? text : "", "\n");

    for (size_t i = 0; i < lines.count; i++)
        if (text_after(lines.at[i], key))
            value = text_trim(text_after(lines.at[i], key));
    return value && *value ? value : fallback;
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
    *out = (struct account_template){config->node->file, own->uid_range.first, own->uid_range.last, group->gr_gid};
    out->home_base = useradd_default("HOME=", "/home");
    out->shell = own->shell ? own->shell : useradd_default("SHELL=", "/bin/sh");
    out->listed = template_listed(config);
    if (!provisional_path_is_valid(out->home_base) || !provisional_path_is_valid(out->shell)) {
        error_set(error, REASON_CONFIG, "HOME or SHELL in " USERADD_DEFAULTS " is not an absolute path");
        return ADVISE(error, "write it without quotes, as in HOME=/home");
    }
    if (access(out->shell, X_OK) != 0) {
        error_set(error, REASON_CONFIG, "the shell %s is missing, or cannot be run", out->shell);
        return ADVISE(error, "install it, or set another shell in ownAccount");
    }
    return true;
}

struct bytes template_encode(const struct account_template *template)
{
    struct frame frame = {{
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
