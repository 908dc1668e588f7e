#include "core/base/console.h"

#include <fcntl.h>
#include <io.h>
#include <stdlib.h>

#include "core/base/windows/wide.h"
#include "husk/base.h"

/* The C runtime's own parser, which also expands wildcards, as Windows' shells do not. */
int __wgetmainargs(int *argc, wchar_t ***argv, wchar_t ***variables, int expands, int *new_mode);

enum { BUFFER_BYTES = 8192 };

static UINT usual_code_page;
static DWORD usual_mode;

static HANDLE terminal(void) {
    return GetStdHandle(STD_ERROR_HANDLE);
}

/* The console belongs to the shell, and outlives this process. */
static void restore_console(void) {
    fflush(NULL);
    if (usual_code_page) SetConsoleOutputCP(usual_code_page);
    if (usual_mode) SetConsoleMode(terminal(), usual_mode);
}

/* main()'s own arguments have lost all that is not in the system's code page. */
static void read_arguments(int *argc, char ***argv) {
    int count = 0, new_mode = 0;
    wchar_t **wide, **variables;
    if (__wgetmainargs(&count, &wide, &variables, true, &new_mode) < 0) return;
    size_t pointer_bytes = ((size_t)count + 1) * sizeof(char *), bytes = pointer_bytes;
    for (int i = 0; i < count; i++) bytes += 3 * wcslen(wide[i]) + 1;
    char **narrow = calloc(bytes, 1);
    if (!narrow) return;
    char *next = (char *)narrow + pointer_bytes;
    for (int i = 0; i < count; next += 3 * wcslen(wide[i++]) + 1)
        hk_narrow(wide[i], narrow[i] = next, 3 * wcslen(wide[i]) + 1);
    *argc = count;
    *argv = narrow;
}

void hk_console_start(int *argc, char ***argv) {
    read_arguments(argc, argv);
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    /* Without a buffer, MinGW's printf() hands a console each byte by itself, even within a character. */
    setvbuf(stdout, NULL, _IOFBF, BUFFER_BYTES);
    setvbuf(stderr, NULL, _IOFBF, BUFFER_BYTES);
    usual_code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    if (GetConsoleMode(terminal(), &usual_mode))
        SetConsoleMode(terminal(), usual_mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    atexit(restore_console);
}

bool hk_is_terminal(void) {
    DWORD mode;
    return GetConsoleMode(terminal(), &mode) && (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

int hk_terminal_columns(void) {
    CONSOLE_SCREEN_BUFFER_INFO screen;
    if (!hk_is_terminal() || !GetConsoleScreenBufferInfo(terminal(), &screen)) return 0;
    return screen.srWindow.Right - screen.srWindow.Left + 1;
}

/* Runs in a thread of its own. After FALSE, Windows ends the process. */
static BOOL WINAPI request_stop(DWORD event) {
    bool is_first = !husk_stop_requested();
    husk_request_stop();
    if (event == CTRL_C_EVENT || event == CTRL_BREAK_EVENT) return is_first;
    Sleep(INFINITE); /* a window that closes leaves a few seconds to save, but only until this returns */
    return TRUE;
}

void hk_stop_on_interrupt(bool is_on) {
    SetConsoleCtrlHandler(request_stop, is_on);
}
