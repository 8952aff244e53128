/* All own accounts of this host, for `accounts`, `ban`, `check` and `refresh`. */
#include <errno.h>
#include <pwd.h>
#include <shadow.h>
#include <stdio.h>
#include <unistd.h>

#include "common/util/file.h"
#include "common/util/json.h"
#include "host/accounts/owner.h"

static FILE *open_table(struct error *error, const char *path)
{
    FILE *file = fopen(path, "re");

    if (!file)
        error_set(error, REASON_UNAVAILABLE, "cannot open %s: %s", path, strerror(errno));
    return file;
}

static bool read_passwd(struct error *error, struct map *names_by_uid)
{
    FILE *file = open_table(error, "/etc/passwd");

    if (!file)
        return false;
    for (const struct passwd *entry; (entry = fgetpwent(file));)
        list_add(map_list(names_by_uid, xformat("%u", entry->pw_uid)), xformat("%s", entry->pw_name));
    fclose(file);
    return true;
}

/* Only root needs /etc/shadow, and a small container may not have the file. */
static bool read_shadow(struct error *error, struct map *expiry_by_name)
{
    FILE *file = open_table(error, "/etc/shadow");

    if (!file)
        return geteuid() != 0 || file_is_absent("/etc/shadow");
    for (const struct spwd *entry; (entry = fgetspent(file));)
        map_put(expiry_by_name, xformat("%s", entry->sp_namp), XCOPY((int64_t){entry->sp_expire}));
    fclose(file);
    return true;
}

bool roster_read(struct error *error, const struct config *config, struct roster *out)
{
    struct list records = {0};

    *out = (struct roster){.names_by_uid = map_new(), .expiry_by_name = map_new()};
    if (!owner_records_read_all(error, &records, &out->unreadable))
        return false;
    FOR_EACH (const struct owner_record *record, &records) {
        struct roster_entry entry = {.record = record};

        if (config)
            entry.source = owner_record_source(config, record);
        list_add(&out->entries, XCOPY(entry));
    }
    if (records.count == 0)
        return true;
    if (!read_passwd(error, out->names_by_uid))
        return false;
    return read_shadow(error, out->expiry_by_name);
}

static void ask_passwd(struct roster_entry *entry)
{
    struct error error;

    entry->account = owner_record_account(entry->record, entry->source);
    if (owner_record_matches_passwd(&error, entry->record, entry->account))
        entry->exists = getpwnam(entry->account) != NULL;
    else
        entry->conflict = error.detail;
}

void roster_look_up(const struct roster *roster, struct roster_entry *entry)
{
    const struct owner_record *record = entry->record;
    const struct list *names = map_get(roster->names_by_uid, xformat("%u", record->uid));

    entry->account = record->name;
    entry->exists = names && list_has(names, record->name);
    if (!entry->exists && (names || !record->was_created || map_get(roster->expiry_by_name, record->name)))
        ask_passwd(entry);

    const int64_t *expiry = map_get(roster->expiry_by_name, entry->account);
    entry->expiry = expiry ? *expiry : -1;
}

struct identity roster_identity(const struct roster_entry *entry)
{
    static const struct source unknown = {.name = ""};
    const char *first = owner_record_first_name(entry->record, entry->source);
    const char *latest = owner_record_latest_name(entry->record, entry->source);
    struct identity identity = {
        .source = entry->source ? entry->source : &unknown,
        .claims = json_pack("{ss*}", "sub", entry->record->sub),
        .username = latest ? latest : "",
    };

    if (first)
        list_add(&identity.recorded_names, first);
    return identity;
}
