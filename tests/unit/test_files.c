#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <time.h>
#include <unistd.h>

#include "common/util/file.h"
#include "common/util/safe_path.h"
#include "host/cache/entry.h"
#include "tests/unit/unit.h"

static void set_mode(const char *name, mode_t mode)
{
    assert_return_code(chmod(scratch(name), mode), errno);
}

static void link_to(const char *name, const char *target)
{
    assert_return_code(symlink(target, scratch(name)), errno);
}

static const char *read_scratch(struct error *error, const char *name)
{
    return file_read_text(error, file_open_safe, scratch(name));
}

static size_t count_files(const char *pattern)
{
    glob_t found = {0};
    size_t count = glob(scratch(pattern), 0, NULL, &found) == 0 ? found.gl_pathc : 0;

    globfree(&found);
    return count;
}

TEST(file_text_is_read_as_editors_save_it)
{
    assert_string_equal(file_read_text(error, file_open_safe, write_file("a", "\xef\xbb\xbf token\r\n\r\n")), "token");
    assert_return_code(truncate(scratch("a"), 100), errno);
    ENDS(read_scratch(error, "a"), REASON_CONFIG, "save it as UTF-8");
    assert_return_code(truncate(scratch("a"), MAX_FILE_BYTES + 1), errno);
    ENDS(read_scratch(error, "a"), REASON_CONFIG, "larger than the limit of 1048576 bytes");
}

TEST(file_must_be_regular)
{
    assert_return_code(mkfifo(scratch("fifo"), 0600), errno);
    ENDS(read_scratch(error, "fifo"), REASON_CONFIG, "is not a regular file");
    ENDS(read_scratch(error, "."), REASON_CONFIG, "is not a regular file");
    ENDS(read_scratch(error, "absent"), REASON_CONFIG, "No such file");
}

TEST(file_paths_start_at_the_naming_file)
{
    assert_string_equal(file_beside("/etc/a/config", "../ca"), "/etc/a/../ca");
    assert_string_equal(file_beside("/config", "ca"), "/ca");
    assert_string_equal(file_beside("/etc/config", "/ca"), "/ca");
    assert_string_equal(file_beside("config", "ca"), "ca");
    assert_true(*file_absolute(error, "ca") == '/' && text_ends(file_absolute(error, "ca"), "/ca"));
}

TEST(file_replace_sets_the_mode_and_leaves_no_temporary_file)
{
    int directory = open(scratch(""), O_RDONLY);
    struct stat status;

    write_file("a", "old");
    MUST(file_replace(directory, "a", 0640, bytes_of("new"), true));
    assert_string_equal(read_scratch(error, "a"), "new");
    assert_true(stat(scratch("a"), &status) == 0 && (status.st_mode & 0777) == 0640);
    assert_false(file_replace(directory, "absent/a", 0640, bytes_of("new"), false));
    assert_int_equal(errno, ENOENT);
    assert_int_equal(count_files(".new*"), 0);
    close(directory);
}

TEST(safe_path_refuses_what_others_can_write_or_replace)
{
    mkdir(scratch("d"), 0755);
    write_file("d/f", "x");
    set_mode("d/f", 0664);
    ENDS(read_scratch(error, "d/f"), REASON_CONFIG, xformat("chmod go-w %s", scratch("d/f")));
    set_mode("d/f", 0644);
    set_mode("d", 0757);
    ENDS(read_scratch(error, "d/f"), REASON_CONFIG, "/d is writable by its group or by others (mode 0757)");
    MUST(file_read_text(error, file_open_any, scratch("d/f")));

    /* A sticky directory protects what is in it, but anyone can add to it. */
    set_mode("d", 01777);
    MUST(read_scratch(error, "d/f"));
    assert_int_equal(safe_path_check(error, scratch("d"), false), PATH_UNSAFE);
    assert_int_equal(safe_path_check(error, scratch("d/"), false), PATH_UNSAFE);
}

TEST(safe_path_takes_only_root_and_the_effective_user_as_owners)
{
    assert_true(safe_path_status(&(struct stat){.st_uid = 0, .st_mode = 0644}));
    assert_true(safe_path_status(&(struct stat){.st_uid = geteuid(), .st_mode = 0644}));
    assert_false(safe_path_status(&(struct stat){.st_uid = geteuid() + 1, .st_mode = 0644}));
}

TEST(safe_path_follows_links_and_checks_where_they_lead)
{
    /* As the kubelet lays out a ConfigMap. */
    mkdir(scratch("..2026"), 0755);
    write_file("..2026/f", "x");
    link_to("..data", "..2026");
    link_to("f", "..data/f");
    link_to("absolute", scratch("f"));
    assert_string_equal(read_scratch(error, "absolute"), "x");
    set_mode("..2026", 0777);
    ENDS(read_scratch(error, "absolute"), REASON_CONFIG, "..2026 is writable");
    link_to("loop", "loop");
    ENDS(read_scratch(error, "loop"), REASON_CONFIG, "Too many levels");
}

TEST(safe_path_makes_directories_whatever_the_umask)
{
    struct stat status;

    assert_int_equal(safe_path_check(error, scratch("a/b"), false), PATH_MISSING);

    mode_t before = umask(0077);
    enum safety safety = safe_path_check(error, scratch("a/b"), true);
    umask(before);
    assert_int_equal(safety, PATH_SAFE);
    assert_true(stat(scratch("a/b"), &status) == 0 && (status.st_mode & 0777) == 0755);
}

static struct cache_entry open_entry(struct error *error, const struct list *identity)
{
    struct cache_entry entry;

    MUST(cache_entry_open(error, scratch("cache"), "kind", identity, 0600, &entry));
    return entry;
}

static const char *cache_entry_file(const struct cache_entry *entry, const char *suffix)
{
    return xformat("cache/%s%s", entry->name, suffix);
}

static void set_age(const char *name, time_t age)
{
    const struct timespec then = {time(NULL) - age, 0};

    assert_return_code(utimensat(AT_FDCWD, scratch(name), (struct timespec[]){then, then}, 0), errno);
}

TEST(cache_entry_misses_what_is_foreign_readable_or_from_the_future)
{
    struct cache_entry entry = open_entry(error, STRINGS("a", "b")), other = open_entry(error, STRINGS("ab"));
    const char *file = cache_entry_file(&entry, CACHE_CONTENT);
    struct bytes content;
    int64_t age_ms;

    MUST(cache_entry_write(&entry, CACHE_CONTENT, bytes_of("kept")));
    set_age(file, 3600);
    MUST(cache_entry_read(&entry, CACHE_CONTENT, &content, &age_ms));
    assert_string_equal(content.data, "kept");
    assert_in_range(age_ms, 3600000, 3700000);
    assert_false(cache_entry_read(&other, CACHE_CONTENT, &content, &age_ms));
    assert_false(cache_entry_read(&entry, CACHE_BACKOFF, &content, &age_ms));

    link_to(cache_entry_file(&other, CACHE_CONTENT), entry.name);
    assert_false(cache_entry_read(&other, CACHE_CONTENT, &content, &age_ms));
    set_mode(file, 0640);
    assert_false(cache_entry_read(&entry, CACHE_CONTENT, &content, &age_ms));
    set_mode(file, 0600);
    set_age(file, -3600);
    assert_false(cache_entry_read(&entry, CACHE_CONTENT, &content, &age_ms));
    cache_entry_close(&entry);
    cache_entry_close(&other);
}

TEST(cache_entry_works_without_a_directory_but_not_with_an_unsafe_one)
{
    write_file("cache", "not a directory");

    struct cache_entry entry = open_entry(error, STRINGS("a"));
    assert_false(cache_entry_write(&entry, CACHE_CONTENT, bytes_of("x")));
    assert_true(cache_entry_lock(&entry, 5000));
    cache_entry_close(&entry);
    set_mode("cache", 0777);
    ENDS(cache_entry_open(error, scratch("cache"), "kind", STRINGS("a"), 0600, &entry), REASON_CONFIG, "not trusted");
}

TEST(cache_entry_lock_has_one_holder_until_it_is_closed_or_overdue)
{
    struct cache_entry mine = open_entry(error, STRINGS("a")), theirs = open_entry(error, STRINGS("a"));
    const int64_t timeout_ms = 400000;
    const struct deadline soon = {clock_steady_ms() + 50, timeout_ms}, late = deadline_after(timeout_ms);

    assert_true(cache_entry_lock(&theirs, timeout_ms));
    assert_false(cache_entry_lock(&mine, timeout_ms));
    ENDS(cache_entry_wait(error, soon, &mine), REASON_UNAVAILABLE, "timed out waiting");
    cache_entry_close(&theirs);
    MUST(cache_entry_wait(error, soon, &mine));
    assert_true(cache_entry_lock(&mine, timeout_ms));

    theirs = open_entry(error, STRINGS("a"));
    assert_false(cache_entry_lock(&theirs, timeout_ms));
    set_age(cache_entry_file(&mine, ".lock"), 402);
    MUST(cache_entry_wait(error, late, &theirs));
    assert_true(cache_entry_lock(&theirs, timeout_ms));
    cache_entry_close(&mine);
    cache_entry_close(&theirs);
    assert_int_equal(count_files("cache/*"), 0);
}

TEST(cache_entry_dates_content_from_the_start_of_the_fetch)
{
    struct cache_entry entry = open_entry(error, STRINGS("a"));
    struct bytes content;
    int64_t age_ms;

    entry.opened.tv_sec -= 3600;
    MUST(cache_entry_write(&entry, CACHE_CONTENT, bytes_of("an hour ago")));
    MUST(cache_entry_read(&entry, CACHE_CONTENT, &content, &age_ms));
    assert_in_range(age_ms, 3599000, 3700000);
    cache_entry_close(&entry);
}
