/* Carries a grant from sshd's authenticating child to its parent, in shared memory. internal.h says why. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "common/nolibs/frame.h"
#include "pam/internal.h"

static struct mailbox {
    char nonce[NONCE_SIZE]; /* empty if there is no grant */
    const pam_handle_t *pamh;
    size_t size;
    char grant[MAX_FRAME_BYTES]; /* only the pages that are written take memory */
} *mailbox = MAP_FAILED;

static pid_t loader; /* the process that loaded the module */

bool nonce_make(char *out)
{
    uint64_t random[2];

    if (getrandom(random, sizeof(random), 0) != sizeof(random))
        return false;
    snprintf(out, NONCE_SIZE, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    return true;
}

__attribute__((constructor)) static void map_mailbox(void)
{
    mailbox = mmap(NULL, sizeof(*mailbox), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    loader = getpid();
}

void handover_leave(pam_handle_t *pamh, struct bytes grant)
{
    char assignment[sizeof(HANDOVER_VARIABLE "=") + NONCE_SIZE] = HANDOVER_VARIABLE "=";
    char *nonce = assignment + strlen(assignment);

    if (mailbox == MAP_FAILED || getppid() != loader)
        return;
    if (grant.size > sizeof(mailbox->grant))
        return;
    if (!nonce_make(nonce))
        return;
    mailbox->pamh = pamh;
    mailbox->size = grant.size;
    memcpy(mailbox->grant, grant.data, grant.size);
    memcpy(mailbox->nonce, nonce, NONCE_SIZE);
    pam_putenv(pamh, assignment);
}

struct bytes handover_take(pam_handle_t *pamh)
{
    const char *nonce = pam_getenv(pamh, HANDOVER_VARIABLE);

    if (!nonce || strlen(nonce) != NONCE_SIZE - 1)
        return bytes_of(NULL);
    if (mailbox == MAP_FAILED || getpid() != loader)
        return bytes_of(NULL);

    bool is_ours = memcmp(nonce, mailbox->nonce, NONCE_SIZE) == 0 && mailbox->pamh == pamh;
    size_t size = mailbox->size;
    /* A wrong nonce uses the grant up too, so there is no second guess. */
    memset(mailbox->nonce, 0, NONCE_SIZE);
    if (!is_ours || size > sizeof(mailbox->grant))
        return bytes_of(NULL);
    return (struct bytes){.data = mailbox->grant, .size = size};
}
