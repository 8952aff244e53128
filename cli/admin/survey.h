/* The recorded sessions at one moment, for `sessions` and `refresh`. */
#ifndef CLI_ADMIN_SURVEY_H
#define CLI_ADMIN_SURVEY_H

#include "host/sessions/rejudge.h"

/* The live sessions: all, or with --config those that it admitted. If this fails, `out` may still have some. */
bool survey_sessions(struct error *error, struct list *out);

struct survey {
    int64_t taken_ms;          /* on clock_steady_ms(), after the configs were read */
    struct list all_sessions;  /* also those that --config leaves out */
    struct list judgements;    /* of struct judgement, prepared */
    struct list config_errors; /* of struct error */
};

/* The same sessions, each with its kind and its config. It asks neither passwd nor a cluster. */
bool survey_take(struct error *error, struct survey *out);

/* Ends these sessions, unless another run just has, and says so. The caller holds the notes' lock. */
bool survey_end(const struct list *endings);

#endif
