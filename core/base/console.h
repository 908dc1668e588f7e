/* What a command needs of the system. The library itself calls none of this. */
#ifndef HK_CONSOLE_H
#define HK_CONSOLE_H

#include <stdbool.h>

/* The first call of main(). Afterwards the arguments and the standard streams are UTF-8, with line ends as
 * they are, and a write beyond the limit on files fails instead of ending the process. Standard error may
 * have a buffer, so flush it. */
void hk_console_start(int *argc, char ***argv);

/* Whether standard error is a terminal. */
bool hk_is_terminal(void);
/* Its width, or 0 where a line cannot be drawn again. */
int hk_terminal_columns(void);

/* While this is on, the first Ctrl-C or request to end calls husk_request_stop(). The second ends the
 * process. */
void hk_stop_on_interrupt(bool is_on);

#endif
