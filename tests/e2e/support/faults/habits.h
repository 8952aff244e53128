/* What hosts do to their own process, and the state that a login must leave as it found it. */
#ifndef TESTS_FAULTS_HABITS_H
#define TESTS_FAULTS_HABITS_H

/* Aborts on a name that it does not know. */
void habits_adopt(const char *name);

/* Reports lines of "state NAME VALUE". */
void habits_report(void);

int habits_count_descriptors(void);

#endif
