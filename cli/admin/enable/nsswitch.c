/*
 * Adds the NSS module to the passwd line of nsswitch.conf, or removes it. Where authselect owns that file, the line
 * comes from a profile of our own.
 */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/admin/admin.h"
#include "cli/admin/enable/enable.h"
#include "common/util/text.h"
#include "host/accounts/nsswitch.h"
#include "host/accounts/template.h"

#define PURPOSE "first logins"
#define AUTHSELECT "/etc/authselect"
#define PROFILE_NAME "k8s-oidc"
#define PROFILE "custom/" PROFILE_NAME
#define PROFILE_DIRECTORY AUTHSELECT "/" PROFILE
#define PROFILE_TEMPLATE PROFILE_DIRECTORY "/nsswitch.conf"

/* The sources end at a comment, or in a profile at a condition for the whole line. */
static const char *edit_line(const char *line, bool wants_module)
{
    const char *const endings[] = {"#", "{exclude", "{include"};
    const char *end = line + strlen(line);

    for (size_t i = 0; i < COUNT(endings); i++) {
        const char *found = strstr(line, endings[i]);

        if (found && found < end)
            end = found;
    }

    const char *sources = text_slice(line, text_length_without(text_slice(line, (size_t)(end - line)), SPACES));
    const char *rest = line + strlen(sources), *ours = strstr(sources, NSS_SERVICE);
    if (ours) {
        size_t before = text_length_without(text_slice(sources, (size_t)(ours - sources)), SPACES);

        sources = xformat("%.*s%s", (int)before, sources, ours + strlen(NSS_SERVICE));
    }
    if (wants_module)
        return xformat("%s " NSS_SERVICE "%s", sources, rest);
    return xformat("%s%s", sources, rest);
}

static const char *edit(const char *text, bool wants_module)
{
    struct list lines = {0};

    for (size_t size; text && *text; text += size) {
        size = strcspn(text, "\n");
        if (text[size] == '\n')
            size++;

        const char *line = text_slice(text, size);
        if (*nsswitch_line_find(line, "passwd"))
            line = edit_line(line, wants_module);
        list_add(&lines, line);
    }
    return list_join(&lines, "");
}

/* The profile, and then its features. It is empty where authselect does not own the file. */
static struct list current_profile(void)
{
    const char *real = realpath(NSSWITCH_PATH, xalloc(PATH_MAX)), *output;

    if (!real || !text_after(real, AUTHSELECT "/"))
        return (struct list){0};
    if (!tool_capture(IGNORE_ERROR, (const char *[]){"authselect", "current", "--raw", NULL}, &output))
        return (struct list){0};
    return text_split(output, SPACES);
}

static void plan_select(struct plan *plan, const char *profile, const struct list *current)
{
    struct list words = {0};

    list_extend(&words, &(struct list){.at = (const void *[]){"authselect", "select", profile}, .count = 3});
    list_extend(&words, &(struct list){.at = current->at + 1, .count = current->count - 1});
    list_add(&words, NULL);
    plan_command(plan, PURPOSE, (const char *const *)words.at);
}

static const char *template_of(struct plan *plan, const char *profile)
{
    static const char *const places[] = {AUTHSELECT, "/usr/share/authselect/vendor", "/usr/share/authselect/default"};
    const char *text = NULL;

    for (size_t i = 0; !text && i < COUNT(places); i++)
        text = plan_read(plan, xformat("%s/%s/nsswitch.conf", places[i], profile));
    return text;
}

/* The profile from which ours was made, as the link to its stack shows. NULL if there is no such link. */
static const char *base_profile(void)
{
    const char *target = file_read_link(PROFILE_DIRECTORY "/system-auth");
    const struct list steps = text_split(target ? target : "", "/");

    if (steps.count < 3)
        return NULL;

    const char *name = steps.at[steps.count - 2];
    if (text_is(steps.at[steps.count - 3], "custom"))
        return xformat("custom/%s", name);
    return name;
}

static void plan_profile(struct plan *plan, const struct list *current)
{
    const char *profile = current->at[0];
    bool exists = !file_is_absent(PROFILE_DIRECTORY);
    const char *template = exists ? plan_read(plan, PROFILE_TEMPLATE) : template_of(plan, profile);

    if (exists && !text_is(profile, PROFILE) && !text_is(profile, base_profile()))
        plan_refuse(plan, PROFILE_DIRECTORY " was made from another profile than %s; remove it", profile);
    if (!template || list_has(current, "with-custom-passwd"))
        plan_refuse(plan, "the profile %s does not write the passwd line; put " NSS_SERVICE " at its end yourself",
                    profile);
    if (!exists)
        PLAN_COMMAND(plan, PURPOSE, "authselect", "create-profile", PROFILE_NAME, "--base-on", profile,
                     "--symlink-meta", "--symlink-pam");
    plan_add(plan, (struct change){.kind = CHANGE_FILE,
                                   .purpose = PURPOSE,
                                   .path = PROFILE_TEMPLATE,
                                   .before = template,
                                   .after = edit(template, true),
                                   .mode = 0644});
    plan_select(plan, PROFILE, current);
}

void nsswitch_plan_enable(struct plan *plan)
{
    if (!template_source(plan->config))
        return;

    const char *text = plan_read(plan, NSSWITCH_PATH);
    if (!text || !*nsswitch_line_find(text, "passwd") || nsswitch_returns_early("passwd")) {
        plan_refuse(plan,
                    "first logins need a passwd line in " NSSWITCH_PATH ", without [NOTFOUND=return] or the like");
        return;
    }
    if (!nsswitch_line_ends_with(text, NSS_SERVICE)) {
        const struct list current = current_profile();

        if (current.count)
            plan_profile(plan, &current);
        else
            plan_file(plan, PURPOSE, NSSWITCH_PATH, edit(text, true), 0644);
    }
    if (!cli_new_accounts_are_announced(plan->config))
        plan_add(plan, (struct change){.kind = CHANGE_TEMPLATE, .purpose = PURPOSE});
}

void nsswitch_plan_disable(struct plan *plan)
{
    const char *text = plan_read(plan, NSSWITCH_PATH);
    const struct list current = current_profile();

    if (current.count == 0) {
        if (text)
            plan_file(plan, NULL, NSSWITCH_PATH, edit(text, false), 0644);
        return;
    }
    if (!text_is(current.at[0], PROFILE))
        return;

    const char *base = base_profile(), *template = edit(plan_read(plan, PROFILE_TEMPLATE), false);
    if (base && text_is(template, template_of(plan, base))) {
        plan_select(plan, base, &current);
        PLAN_COMMAND(plan, NULL, "rm", "-r", PROFILE_DIRECTORY);
        return;
    }
    if (plan_file(plan, NULL, PROFILE_TEMPLATE, template, 0644))
        plan_select(plan, PROFILE, &current);
    plan_note(plan, "authselect's profile " PROFILE " stays, because it has changes of your own.");
}
