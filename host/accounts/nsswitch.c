/* Asking the sources in /etc/nsswitch.conf one by one. */
#include "host/accounts/nsswitch.h"

#include <dlfcn.h>
#include <errno.h>
#include <glob.h>
#include <grp.h>
#include <pwd.h>

#include "common/nolibs/nsswitch_line.h"
#include "common/nolibs/provisional.h"
#include "common/util/file.h"
#include "common/util/text.h"

enum {
    ENTRY_BYTES = 64 * 1024
};

/* dlsym() gives a function as an object pointer. */
union nss_function {
    void *symbol;
    nss_getpwnam_r *getpwnam;
    nss_getpwuid_r *getpwuid;
    nss_getgrnam_r *getgrnam;
};

struct list nsswitch_parse(const char *text, const char *database)
{
    const char *rest = nsswitch_line_find(text, database);
    struct list sources = {0};

    for (size_t size; (size = nsswitch_line_next(&rest)); rest += size)
        list_add(&sources, text_slice(rest, size));
    if (sources.count == 0)
        list_add(&sources, "files");
    return sources;
}

static const char *read_nsswitch(struct error *error)
{
    if (file_is_absent(NSSWITCH_PATH))
        return "";
    return file_read_text(error, file_open_any, NSSWITCH_PATH);
}

bool nsswitch_sources(struct error *error, const char *database, struct list *out)
{
    const char *text = read_nsswitch(error);

    if (text)
        *out = nsswitch_parse(text, database);
    return text != NULL;
}

bool nsswitch_returns_early(const char *database)
{
    const char *text = read_nsswitch(IGNORE_ERROR);
    const char *rest = nsswitch_line_find(text ? text : "", database);
    const char *line = text_slice(rest, strcspn(rest, NSSWITCH_LINE_ENDS)), *ours = strstr(line, NSS_SERVICE);

    if (ours)
        line = text_slice(line, (size_t)(ours - line));

    const char *before = text_lowercase(line);
    return strstr(before, "[notfound=return") || strstr(before, " notfound=return") ||
           strstr(before, "!success=return") || strstr(before, "!unavail=return");
}

/* The library stays loaded, as it does when glibc loads it. */
static union nss_function find_function(const char *source, const char *name)
{
    void *library = dlopen(xformat("libnss_%s.so.2", source), RTLD_LAZY);
    union nss_function function = {.symbol = NULL};

    if (library)
        function.symbol = dlsym(library, xformat("_nss_%s_%s", source, name));
    return function;
}

bool nsswitch_is_installed(const char *source)
{
    return find_function(source, "getpwnam_r").symbol;
}

/* These packages add themselves to the file, and answer "unavailable" until they are set up. That is no outage. */
static bool is_not_set_up(const char *source, const char *database)
{
    glob_t found;

    if (text_is(source, "extrausers"))
        return file_is_absent(xformat("/var/lib/extrausers/%s", database));
    if (text_is(source, "cache"))
        return file_is_absent(xformat("/etc/%s.cache", database));
    /* In a container, the socket of the host's sssd may be all that there is. */
    if (!text_is(source, "sss") || !file_is_absent("/etc/sssd/sssd.conf") || !file_is_absent("/var/lib/sss/pipes/nss"))
        return false;
    if (file_is_absent("/etc/sssd/conf.d"))
        return true;

    int result = glob("/etc/sssd/conf.d/*.conf", GLOB_ERR, NULL, &found);
    globfree(&found);
    return result == GLOB_NOMATCH;
}

/* A source that is not installed has no account. */
static bool ask_for_account(struct error *error, const char *source, const char *name, uid_t uid, const char **holder)
{
    const union nss_function by_name = find_function(source, "getpwnam_r");
    const union nss_function by_uid = find_function(source, "getpwuid_r");
    char *buffer = xalloc(ENTRY_BYTES);
    struct passwd entry;

    if (!by_name.symbol)
        return true;

    enum nss_status status = by_name.getpwnam(name, &entry, buffer, ENTRY_BYTES, &errno);
    if (status == NSS_STATUS_NOTFOUND && by_uid.symbol)
        status = by_uid.getpwuid(uid, &entry, buffer, ENTRY_BYTES, &errno);
    if (status == NSS_STATUS_SUCCESS)
        *holder = entry.pw_name;
    if (status == NSS_STATUS_SUCCESS || status == NSS_STATUS_NOTFOUND || is_not_set_up(source, "passwd"))
        return true;
    error_set(error, REASON_UNAVAILABLE, "the passwd source \"%s\" is failing, and it may have that name or uid",
              source);
    return ADVISE(error, "repair it, or remove it from " NSSWITCH_PATH);
}

bool nsswitch_find_account(struct error *error, const char *name, uid_t uid, const char **holder)
{
    struct list sources;

    *holder = NULL;
    if (!nsswitch_sources(error, "passwd", &sources))
        return false;
    FOR_EACH (const char *source, &sources) {
        if (text_is(source, NSS_SERVICE))
            continue;
        if (!ask_for_account(error, source, name, uid, holder))
            return false;
        if (*holder)
            break;
    }
    return true;
}

bool nsswitch_groups_answer(const char *name)
{
    static char buffer[ENTRY_BYTES];
    struct list sources;
    struct group entry;

    if (!nsswitch_sources(IGNORE_ERROR, "group", &sources))
        return false;
    FOR_EACH (const char *source, &sources) {
        const union nss_function by_name = find_function(source, "getgrnam_r");

        /* A source that is not installed does not count as failing, because that failure would never end. */
        if (!by_name.symbol || is_not_set_up(source, "group"))
            continue;

        enum nss_status status = by_name.getgrnam(name, &entry, buffer, sizeof(buffer), &errno);
        if (status == NSS_STATUS_UNAVAIL || (status == NSS_STATUS_TRYAGAIN && errno != ERANGE))
            return false;
    }
    return true;
}
