/* Loads the config: merges its files into one tree, reads that tree, and answers simple questions about the result. */
#include "host/config/config.h"

#include <dirent.h>
#include <sys/stat.h>

#include "common/nolibs/bounds.h"
#include "common/util/file.h"
#include "common/util/text.h"
#include "host/config/schema.h"

/* A list or a map that several files add to. */
struct collection {
    struct node node;
    struct node_entry **end;
    struct map *keys;
};

struct merger {
    struct error *error;
    struct collection *root;
    struct map *sections; /* from a top-level key to its struct collection */
};

static struct collection *collection_new(enum node_kind kind, const struct node *place)
{
    struct collection *made =
        XCOPY((struct collection){.node = {.kind = kind, .line = place->line, .file = place->file}, .keys = map_new()});

    made->end = &made->node.first;
    return made;
}

static bool collect(struct error *error, struct collection *into, const char *what, struct node_entry entry)
{
    if (entry.key) {
        const struct node *earlier = map_get(into->keys, entry.key->text);

        if (earlier)
            return TREE_FAIL(error, entry.key, "the %s \"%s\" is defined twice, also at %s; keep one", what,
                             entry.key->text, tree_where(earlier));
        map_put(into->keys, entry.key->text, entry.key);
    }
    *into->end = XCOPY((struct node_entry){.key = entry.key, .value = entry.value});
    into->end = &(*into->end)->next;
    into->node.count++;
    return true;
}

static bool add_section(struct merger *merger, const struct node_entry *entry, enum node_kind kind)
{
    const char *key = entry->key->text;
    const char *what = text_is(key, "roles") ? "role" : "setting";
    struct collection *section = (struct collection *)map_get(merger->sections, key);

    if (!schema_expect(merger->error, key, entry->value, kind))
        return false;
    if (!section) {
        section = collection_new(kind, entry->value);
        map_put(merger->sections, key, section);
        collect(merger->error, merger->root, key, (struct node_entry){.key = entry->key, .value = &section->node});
    }
    for (const struct node_entry *member = entry->value->first; member; member = member->next)
        if (!collect(merger->error, section, what, *member))
            return false;
    return true;
}

static bool add_entry(struct merger *merger, const struct node_entry *entry, bool is_drop_in)
{
    const struct field *field = schema_field(&config_schema, entry->key->text);
    int version;

    if (is_drop_in && text_is(field->key, "version"))
        return schema_read_value(merger->error, field, entry->value, &version);
    if (field->type == FIELD_OBJECTS)
        return add_section(merger, entry, NODE_LIST);
    if (field->type == FIELD_OBJECT || field->type == FIELD_CUSTOM)
        return add_section(merger, entry, NODE_MAP);
    return collect(merger->error, merger->root, "setting", *entry);
}

static bool add_file(struct merger *merger, const struct node *root, bool is_drop_in)
{
    if (!schema_check_keys(merger->error, &config_schema, root))
        return false;
    merger->root->node.weight += root->weight;
    if (merger->root->node.weight > MAX_YAML_VALUES)
        return TREE_FAIL(merger->error, root, "with this drop-in, the config has more than the limit of %d values",
                         MAX_YAML_VALUES);
    for (const struct node_entry *entry = root->first; entry; entry = entry->next)
        if (!add_entry(merger, entry, is_drop_in))
            return false;
    return true;
}

/* A ban may be commented out. But a file with nothing at all is what a failed write leaves. */
static const struct node *parse_drop_in(struct error *error, const struct config_file *file)
{
    if (!text_is(file_clean_text(file->content), ""))
        return tree_parse_or_empty(error, file->path, file->content);
    error_set(error, REASON_CONFIG, "%s:1: the file is empty, so its rules may have been lost", file->path);
    error_advise(error, "write it again, remove it, or put a comment in it");
    return NULL;
}

const struct node *merge_files(struct error *error, const struct list *files)
{
    const struct config_file *first = files->at[0];
    const struct node *root = tree_parse(error, first->path, first->content);

    if (!root || files->count == 1)
        return root;

    struct merger merger = {.error = error, .root = collection_new(NODE_MAP, root), .sections = map_new()};
    if (!add_file(&merger, root, false))
        return NULL;
    for (size_t i = 1; i < files->count; i++) {
        const struct node *drop_in = parse_drop_in(error, files->at[i]);

        if (!drop_in || !add_file(&merger, drop_in, true))
            return NULL;
    }
    return &merger.root->node;
}

/*
 * Adds one file's deny rules, for a config that does not load. A stray file or a typo must not keep a banned person
 * logged in. Checks across entries do not apply, since a name may be defined in another file.
 */
static void salvage_file(const char *path, bool is_drop_in, struct list *rules)
{
    const struct config_file version = {.path = path, .content = bytes_of("version: 1")};
    const struct config_file *file = config_file_read_alone(path);
    struct list files = {0};

    if (!file)
        return;
    if (is_drop_in)
        list_add(&files, &version);
    list_add(&files, file);

    const struct node *root = merge_files(IGNORE_ERROR, &files);
    if (!root)
        return;

    const struct config *alone = schema_read(IGNORE_ERROR, &config_schema, root);
    if (alone)
        list_extend(rules, &alone->deny);
}

struct list config_salvage_deny_rules(const char *path)
{
    const char *directory = drop_ins_directory(path);
    DIR *listing = opendir(directory);
    struct list rules = {0}, paths = {0};

    if (listing) {
        for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing))
            if (*entry->d_name != '.' && text_ends(entry->d_name, ".yaml"))
                list_add(&paths, xformat("%s/%s", directory, entry->d_name));
        closedir(listing);
    }
    list_sort(&paths);

    salvage_file(path, false, &rules);
    FOR_EACH (const char *drop_in, &paths)
        salvage_file(drop_in, true, &rules);
    return rules;
}

/* `hostname` is NULL for this host. */
static struct config *build(struct error *error, const struct node *root, const char *hostname)
{
    struct config *config = schema_read(error, &config_schema, root);

    if (!config)
        return NULL;
    config->hostname = hostname;
    config->no_host = hostname != NULL;
    if (!hostname_resolve(error, config) || !finish_config(error, config))
        return NULL;
    return config;
}

static const struct config *build_from_files(struct error *error, const struct list *files, const char *hostname)
{
    const struct node *root = merge_files(error, files);

    if (!root)
        return NULL;

    struct config *config = build(error, root, hostname);
    if (!config)
        return NULL;
    FOR_EACH (const struct config_file *file, files)
        list_add(&config->paths, file->path);
    return config;
}

const struct config *config_load(struct error *error, const char *path, wait_listener *listener)
{
    const char *absolute = file_absolute(error, path);
    struct list files;

    if (!absolute || !config_files_read(error, absolute, listener, &files))
        return NULL;
    return build_from_files(error, &files, NULL);
}

bool config_accepts_drop_in(struct error *error, const char *path, const struct config_file *drop_in)
{
    struct list files;

    if (!config_files_read(error, path, NULL, &files) || !config_files_have_room(error, &files, drop_in->content.size))
        return false;
    list_add(&files, drop_in);
    return build_from_files(error, &files, NULL) != NULL;
}

const struct config *config_from_tree(struct error *error, const struct node *root)
{
    return build(error, root, NULL);
}

const struct config *config_load_no_host(struct error *error, const char *path)
{
    struct list files;

    if (!config_files_read_copy(error, path, &files))
        return NULL;
    return build_from_files(error, &files, HOSTNAME_VARIABLE);
}

const struct config *config_for_hostname(struct error *error, const struct node *root, const char *hostname)
{
    return build(error, root, hostname);
}

const struct source *config_source(const struct config *config, const char *name)
{
    return map_get(config->sources_by_name, name);
}

const struct role *config_role(const struct config *config, const char *name)
{
    return map_get(config->roles_by_name, name);
}

bool binding_has_expired(const struct binding *binding, int64_t now)
{
    return binding->until && binding->until_seconds <= now;
}

bool config_has_single_use(const struct config *config)
{
    FOR_EACH (const struct source *source, &config->sources)
        if (source->single_use.on_host)
            return true;
    return false;
}

bool source_uses_review(const struct source *source)
{
    return source->is_cluster && source->verify == VERIFY_TOKEN_REVIEW;
}

bool source_keys_from_api(const struct source *source)
{
    if (!source->is_cluster || source->verify != VERIFY_JWKS)
        return false;
    if (source->discovery_url || source->jwks_url || source->jwks_file)
        return false;
    return source->kubeconfig || source->in_cluster == IN_CLUSTER_TRUE;
}

bool source_uses_api(const struct source *source)
{
    return source_uses_review(source) || source_keys_from_api(source) || source->answers_rbac || source->keeps_leases;
}

bool source_is_in_cluster(const struct source *source)
{
    struct stat status;

    if (source->in_cluster != IN_CLUSTER_AUTO)
        return source->in_cluster == IN_CLUSTER_TRUE;
    return source_uses_api(source) && !source->kubeconfig && stat(IN_CLUSTER_DIRECTORY, &status) == 0;
}

bool source_uses_email(const struct source *source)
{
    return rule_names_email(source->username_claim);
}
