/* Opens a link in $BROWSER, or in the browser of the desktop. */
#ifndef CLI_TOKENS_BROWSER_H
#define CLI_TOKENS_BROWSER_H

/* Does not wait for the browser, and does not mind if there is none. */
void browser_open(const char *link);

#endif
