/* Stands in for the clock, the files and the helper, by the options in outside.wrap. */
#include <string.h>

#include "common/https/helper.h"
#include "common/https/protocol.h"
#include "common/oidc/jws.h"
#include "common/util/error.h"
#include "common/util/file.h"
#include "common/util/safe_path.h"
#include "tests/fuzz/fuzz.h"

void fake_sleep(int64_t duration) WRAPS(clock_sleep_ms);
int64_t fake_steady_clock(void) WRAPS(clock_steady_ms);
int64_t fake_wall_clock(void) WRAPS(clock_wall_ms);
bool fake_input(struct error *error, file_opener *opener, const char *path, size_t limit, struct bytes *out)
    WRAPS(file_read);
const char *fake_file(struct error *error, file_opener *opener, const char *path) WRAPS(file_read_text);
enum fault fake_helper(struct error *error, const struct deadline *deadline, const char *mode,
                       struct subprocess *persistent, struct frame *request, struct frame *reply) WRAPS(helper_call);
bool fake_keys(struct error *error, struct trace *trace, const struct deadline *deadline, const struct config *config,
               const struct source *source, const struct jws *jws, const char **outage) WRAPS(keys_verify);
void fake_early_start(void) WRAPS(helper_start_early);
enum safety no_path(void) WRAPS(safe_path_check);
enum safety no_directory(void) WRAPS(safe_path_open_directory);

static struct bytes content_left;
static int64_t slept_ms;

void outside_reset(struct bytes content)
{
    content_left = content;
    slept_ms = 0;
}

int64_t outside_slept_ms(void)
{
    return slept_ms;
}

void fake_sleep(int64_t duration)
{
    EXPECT(duration >= 1000);
    slept_ms += duration;
}

int64_t fake_steady_clock(void)
{
    return slept_ms;
}

int64_t fake_wall_clock(void)
{
    return (int64_t)FIXED_NOW * 1000;
}

bool fake_input(struct error *error, file_opener *opener, const char *path, size_t limit, struct bytes *out)
{
    (void)opener;
    EXPECT(text_is(path, INPUT_FILE));
    *out = content_left;
    return out->size <= limit || FAIL(error, REASON_CONFIG, "too large");
}

const char *fake_file(struct error *error, file_opener *opener, const char *path)
{
    (void)opener;
    EXPECT(*path == '/');
    if (text_ends(path, "token"))
        return FILE_SECRET;
    if (text_ends(path, ".pem"))
        return "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----";
    error_set(error, REASON_CONFIG, "cannot open %s", path);
    return NULL;
}

enum fault fake_helper(struct error *error, const struct deadline *deadline, const char *mode,
                       struct subprocess *persistent, struct frame *request, struct frame *reply)
{
    struct bytes body = next_piece(&content_left, '\n'), status = next_piece(&body, ' ');

    (void)deadline;
    (void)persistent;
    EXPECT(text_is(mode, MODE_HTTPS) && text_is_https(request->field[HELPER_URL].data));
    if (!status.data) {
        error_set(error, REASON_UNAVAILABLE, "no reply");
        return FAULT_SERVER;
    }
    *reply = (struct frame){{[HELPER_STATUS] = status, [HELPER_BODY] = body}};
    return FAULT_NONE;
}

void fake_early_start(void)
{
}

/* A fuzzer cannot sign, so any signature passes that is not empty. The target "jwks" has the real check. */
bool fake_keys(struct error *error, struct trace *trace, const struct deadline *deadline, const struct config *config,
               const struct source *source, const struct jws *jws, const char **outage)
{
    (void)trace;
    (void)deadline;
    (void)config;
    (void)outage;
    EXPECT(list_has(&source->algorithms, jws->algorithm));
    return jws->signature.size || FAIL(error, REASON_SIGNATURE, "no signature");
}

/* Whatever opens a file or a directory asks one of these first. */
enum safety no_path(void)
{
    violated(__FILE__, __LINE__, "a target opened a file");
}

enum safety no_directory(void)
{
    violated(__FILE__, __LINE__, "a target opened a directory");
}
