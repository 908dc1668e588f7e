#include "core/base/console.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "husk/base.h"

enum { USUAL_COLUMNS = 80 };

void hk_console_start(int *argc, char ***argv) {
    (void)argc, (void)argv;
    signal(SIGXFSZ, SIG_IGN);
}

bool hk_is_terminal(void) {
    return isatty(STDERR_FILENO);
}

int hk_terminal_columns(void) {
    const char *term = getenv("TERM");
    if (!hk_is_terminal() || (term && strcmp(term, "dumb") == 0)) return 0;
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : USUAL_COLUMNS;
}

static void request_stop(int signal_number) {
    (void)signal_number;
    husk_request_stop(); /* NOLINT(bugprone-signal-handler): it only sets a flag */
}

void hk_stop_on_interrupt(bool is_on) {
    struct sigaction action = {.sa_handler = is_on ? request_stop : SIG_DFL,
                               .sa_flags = SA_RESETHAND | SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}
