#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <time.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/base/slot.h"
#include "common/base/trust.h"
#include "tests/unit/unit.h"

static void set_mode(struct job *job, const char *name, mode_t mode)
{
    assert_return_code(chmod(scratch(job, name), mode), errno);
}

static void link_to(struct job *job, const char *name, const char *target)
{
    assert_return_code(symlink(target, scratch(job, name)), errno);
}

static const char *read_scratch(struct job *job, const char *name)
{
    return file_read_text(job, scratch(job, name));
}

static size_t count_files(struct job *job, const char *pattern)
{
    glob_t found = {0};
    size_t count = glob(scratch(job, pattern), 0, NULL, &found) == 0 ? found.gl_pathc : 0;

    globfree(&found);
    return count;
}

TEST(file_text_is_read_as_editors_save_it)
{
    assert_string_equal(file_read_text(job, write_file(job, "a", "\xef\xbb\xbf token\r\n\r\n")), "token");
    assert_return_code(truncate(scratch(job, "a"), 100), errno);
    ENDS(read_scratch(job, "a"), REASON_CONFIG, "save it as UTF-8");
    assert_return_code(truncate(scratch(job, "a"), MAX_FILE_BYTES + 1), errno);
    ENDS(read_scratch(job, "a"), REASON_CONFIG, "larger than the limit of 1048576 bytes");
}

TEST(file_must_be_regular)
{
    assert_return_code(mkfifo(scratch(job, "fifo"), 0600), errno);
    ENDS(read_scratch(job, "fifo"), REASON_CONFIG, "is not a regular file");
    ENDS(read_scratch(job, "."), REASON_CONFIG, "is not a regular file");
    ENDS(read_scratch(job, "absent"), REASON_CONFIG, "No such file");
}

TEST(file_paths_start_at_the_naming_file)
{
    assert_string_equal(file_beside(job, "/etc/a/config", "../ca"), "/etc/a/../ca");
    assert_string_equal(file_beside(job, "/config", "ca"), "/ca");
    assert_string_equal(file_beside(job, "/etc/config", "/ca"), "/ca");
    assert_string_equal(file_beside(job, "config", "ca"), "ca");
    assert_true(*file_absolute(job, "ca") == '/' && text_ends(file_absolute(job, "ca"), "/ca"));
}

TEST(file_replace_sets_the_mode_and_leaves_no_temporary_file)
{
    int directory = open(scratch(job, ""), O_RDONLY);
    struct stat status;

    write_file(job, "a", "old");
    MUST(file_replace(job, directory, "a", 0640, bytes_of("new"), true));
    assert_string_equal(read_scratch(job, "a"), "new");
    assert_true(stat(scratch(job, "a"), &status) == 0 && (status.st_mode & 0777) == 0640);
    assert_false(file_replace(job, directory, "absent/a", 0640, bytes_of("new"), false));
    assert_int_equal(errno, ENOENT);
    assert_int_equal(count_files(job, ".new*"), 0);
    close(directory);
}

TEST(trust_refuses_what_others_can_write_or_replace)
{
    mkdir(scratch(job, "d"), 0755);
    write_file(job, "d/f", "x");
    set_mode(job, "d/f", 0664);
    ENDS(read_scratch(job, "d/f"), REASON_CONFIG, job_format(job, "chmod go-w %s", scratch(job, "d/f")));
    set_mode(job, "d/f", 0644);
    set_mode(job, "d", 0757);
    ENDS(read_scratch(job, "d/f"), REASON_CONFIG, "/d is writable by its group or by others (mode 0757)");
    job->client = true;
    MUST(read_scratch(job, "d/f"));
    job->client = false;

    /* A sticky directory protects what is in it, but anyone can add to it. */
    set_mode(job, "d", 01777);
    MUST(read_scratch(job, "d/f"));
    assert_int_equal(trust_path(job, scratch(job, "d"), false), TRUST_UNSAFE);
    assert_int_equal(trust_path(job, scratch(job, "d/"), false), TRUST_UNSAFE);
}

TEST(trust_takes_only_root_and_the_effective_user_as_owners)
{
    assert_true(trust_status(&(struct stat){.st_uid = 0, .st_mode = 0644}));
    assert_true(trust_status(&(struct stat){.st_uid = geteuid(), .st_mode = 0644}));
    assert_false(trust_status(&(struct stat){.st_uid = geteuid() + 1, .st_mode = 0644}));
}

TEST(trust_follows_links_and_checks_where_they_lead)
{
    /* As the kubelet lays out a ConfigMap. */
    mkdir(scratch(job, "..2026"), 0755);
    write_file(job, "..2026/f", "x");
    link_to(job, "..data", "..2026");
    link_to(job, "f", "..data/f");
    link_to(job, "absolute", scratch(job, "f"));
    assert_string_equal(read_scratch(job, "absolute"), "x");
    set_mode(job, "..2026", 0777);
    ENDS(read_scratch(job, "absolute"), REASON_CONFIG, "..2026 is writable");
    link_to(job, "loop", "loop");
    ENDS(read_scratch(job, "loop"), REASON_CONFIG, "Too many levels");
}

TEST(trust_makes_directories_whatever_the_umask)
{
    struct stat status;

    assert_int_equal(trust_path(job, scratch(job, "a/b"), false), TRUST_ABSENT);

    mode_t before = umask(0077);
    enum trust trust = trust_path(job, scratch(job, "a/b"), true);
    umask(before);
    assert_int_equal(trust, TRUST_OK);
    assert_true(stat(scratch(job, "a/b"), &status) == 0 && (status.st_mode & 0777) == 0755);
}

static struct slot open_slot(struct job *job, const struct list *identity)
{
    struct slot slot;

    MUST(slot_open(job, scratch(job, "cache"), "kind", identity, 0600, &slot));
    return slot;
}

static const char *slot_file(struct job *job, const struct slot *slot, const char *suffix)
{
    return job_format(job, "cache/%s%s", slot->name, suffix);
}

static void set_age(struct job *job, const char *name, time_t age)
{
    const struct timespec then = {time(NULL) - age, 0};

    assert_return_code(utimensat(AT_FDCWD, scratch(job, name), (struct timespec[]){then, then}, 0), errno);
}

TEST(slot_misses_what_is_foreign_readable_or_from_the_future)
{
    struct slot slot = open_slot(job, STRINGS("a", "b")), other = open_slot(job, STRINGS("ab"));
    const char *file = slot_file(job, &slot, SLOT_ENTRY);
    struct bytes content;
    int64_t age_ms;

    MUST(slot_write(job, &slot, SLOT_ENTRY, bytes_of("kept")));
    set_age(job, file, 3600);
    MUST(slot_read(job, &slot, SLOT_ENTRY, &content, &age_ms));
    assert_string_equal(content.data, "kept");
    assert_in_range(age_ms, 3600000, 3700000);
    assert_false(slot_read(job, &other, SLOT_ENTRY, &content, &age_ms));
    assert_false(slot_read(job, &slot, SLOT_PAUSE, &content, &age_ms));

    link_to(job, slot_file(job, &other, SLOT_ENTRY), slot.name);
    assert_false(slot_read(job, &other, SLOT_ENTRY, &content, &age_ms));
    set_mode(job, file, 0640);
    assert_false(slot_read(job, &slot, SLOT_ENTRY, &content, &age_ms));
    set_mode(job, file, 0600);
    set_age(job, file, -3600);
    assert_false(slot_read(job, &slot, SLOT_ENTRY, &content, &age_ms));
    slot_close(job, &slot);
    slot_close(job, &other);
}

TEST(slot_works_without_a_directory_but_not_with_an_unsafe_one)
{
    write_file(job, "cache", "not a directory");

    struct slot slot = open_slot(job, STRINGS("a"));
    assert_false(slot_write(job, &slot, SLOT_ENTRY, bytes_of("x")));
    assert_true(slot_lock(job, &slot));
    slot_close(job, &slot);
    set_mode(job, "cache", 0777);
    ENDS(slot_open(job, scratch(job, "cache"), "kind", STRINGS("a"), 0600, &slot), REASON_CONFIG, "not trusted");
}

TEST(slot_lock_is_a_lease)
{
    struct slot mine = open_slot(job, STRINGS("a")), theirs = open_slot(job, STRINGS("a"));
    struct job holder;

    job_start(&holder);
    job_set_timeout(job, 400 * 1000);
    assert_true(slot_lock(&holder, &theirs));
    assert_false(slot_lock(job, &mine));
    job->deadline_ms = 0;
    ENDS(slot_wait(job, &mine), REASON_UNAVAILABLE, "timed out waiting");
    assert_true(job->local_fault);

    /* Once it is broken, the old holder must not remove the new one's lock. */
    set_age(job, slot_file(job, &mine, ".lock"), 101);
    assert_true(slot_lock(job, &mine) && mine.locked);
    slot_close(&holder, &theirs);
    assert_int_equal(count_files(job, "cache/*.lock"), 1);
    slot_close(job, &mine);
    assert_int_equal(count_files(job, "cache/*"), 0);
    job_finish(&holder);
}

TEST(slot_dates_a_pause_no_later_than_the_deadline)
{
    struct slot slot = open_slot(job, STRINGS("a"));
    struct bytes content;
    int64_t age_ms;

    job_set_timeout(job, -3600 * 1000);
    MUST(slot_write(job, &slot, SLOT_PAUSE, bytes_of("an hour ago")));
    MUST(slot_read(job, &slot, SLOT_PAUSE, &content, &age_ms));
    assert_in_range(age_ms, 3600000, 3700000);
    slot_close(job, &slot);
}
