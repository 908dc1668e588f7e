/* A channel is two pipes, which start as the child's standard input and output. The child lives in a job,
 * and Windows ends all that is in a job when its handle is closed, however the parent ends. */
#include "core/base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdlib.h>

#include "core/base/windows/wide.h"

enum { PIPE_BYTES = 1 << 16, LOOK_MILLISECONDS = 5 };

static DWORD at_once(size_t bytes) {
    return (DWORD)(bytes < PIPE_BYTES ? bytes : PIPE_BYTES);
}

bool hk_channel_send(hk_channel channel, const void *data, size_t bytes) {
    DWORD sent;
    for (size_t done = 0; done < bytes; done += sent) {
        if (!WriteFile((HANDLE)channel.out, (const char *)data + done, at_once(bytes - done), &sent, NULL))
            return false;
    }
    return true;
}

bool hk_channel_receive(hk_channel channel, void *data, size_t bytes) {
    DWORD received;
    for (size_t done = 0; done < bytes; done += received) {
        if (!ReadFile((HANDLE)channel.in, (char *)data + done, at_once(bytes - done), &received, NULL))
            return false;
    }
    return true;
}

bool hk_channel_await(hk_channel channel, int milliseconds) {
    for (ULONGLONG end = GetTickCount64() + (ULONGLONG)milliseconds; GetTickCount64() < end;) {
        DWORD waiting;
        if (!PeekNamedPipe((HANDLE)channel.in, NULL, 0, NULL, &waiting, NULL) || waiting > 0) return true;
        Sleep(LOOK_MILLISECONDS);
    }
    return false;
}

/* --- In the parent ----------------------------------------------------------------------------------- */

static void close_handle(HANDLE handle) {
    if (handle) CloseHandle(handle);
}

static HANDLE new_job(void) {
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {.BasicLimitInformation.LimitFlags =
                                                       JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE |
                                                       JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION};
    HANDLE job = CreateJobObjectW(NULL, NULL);
    if (job) SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    return job;
}

/* The child inherits its two `ends` and nothing else. Without a console it gets no Ctrl-C and no window. */
static bool create_suspended(const hk_wide_path *path, HANDLE ends[2], PROCESS_INFORMATION *process) {
    SIZE_T bytes = 0;
    InitializeProcThreadAttributeList(NULL, 1, 0, &bytes);
    STARTUPINFOEXW start = {.StartupInfo = {.cb = sizeof start,
                                            .dwFlags = STARTF_USESTDHANDLES,
                                            .hStdInput = ends[0],
                                            .hStdOutput = ends[1]},
                            .lpAttributeList = malloc(bytes)};
    if (!start.lpAttributeList) return false;
    wchar_t command[] = L"helper";
    for (int i = 0; i < 2; i++) SetHandleInformation(ends[i], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    bool has_list = InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &bytes);
    bool is_made = (has_list &&
                    UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                              ends, 2 * sizeof *ends, NULL, NULL) &&
                    CreateProcessW(path->chars, command, NULL, NULL, TRUE,
                                   CREATE_SUSPENDED | DETACHED_PROCESS | EXTENDED_STARTUPINFO_PRESENT, NULL,
                                   NULL, &start.StartupInfo, process)) ||
                   hk_windows_failure();
    if (has_list) DeleteProcThreadAttributeList(start.lpAttributeList);
    free(start.lpAttributeList);
    return is_made;
}

static bool start_in_job(const char *path, HANDLE ends[2], HANDLE job) {
    hk_wide_path wide;
    PROCESS_INFORMATION process = {0};
    if (!hk_widen_path(path, &wide) || !create_suspended(&wide, ends, &process)) return false;
    bool runs =
        (AssignProcessToJobObject(job, process.hProcess) && ResumeThread(process.hThread) != (DWORD)-1) ||
        hk_windows_failure();
    if (!runs) TerminateProcess(process.hProcess, 1);
    CloseHandle(process.hThread);
    CloseHandle(process.hProcess);
    return runs;
}

bool hk_child_start(const char *path, hk_child *child) {
    HANDLE job = new_job(), in = NULL, out = NULL, ends[2] = {NULL, NULL};
    bool runs =
        job && CreatePipe(&ends[0], &out, NULL, PIPE_BYTES) && CreatePipe(&in, &ends[1], NULL, PIPE_BYTES)
            ? start_in_job(path, ends, job)
            : hk_windows_failure();
    for (int i = 0; i < 2; i++) close_handle(ends[i]);
    *child = (hk_child){(intptr_t)job, {(intptr_t)in, (intptr_t)out}};
    if (runs) return true;
    hk_child_end(*child);
    *child = (hk_child){0};
    return false;
}

void hk_child_interrupt(const hk_child *child) {
    if (child->process) TerminateJobObject((HANDLE)child->process, 1);
}

void hk_child_end(hk_child child) {
    if (!child.process) return;
    hk_child_interrupt(&child);
    close_handle((HANDLE)child.channel.in);
    close_handle((HANDLE)child.channel.out);
    CloseHandle((HANDLE)child.process);
}

/* --- In the child ------------------------------------------------------------------------------------ */

/* A driver's threads could hold up a regular exit. */
_Noreturn void hk_leave_parent(void) {
    for (;;) TerminateProcess(GetCurrentProcess(), 1);
}

/* What a driver prints must not get into the channel, and a linker that it runs must not keep that open. */
static HANDLE take_over(DWORD standard, int descriptor) {
    HANDLE self = GetCurrentProcess(), own = NULL;
    if (!DuplicateHandle(self, GetStdHandle(standard), self, &own, 0, FALSE, DUPLICATE_SAME_ACCESS))
        hk_leave_parent();
    int nowhere = _open("NUL", _O_RDWR);
    if (nowhere < 0 || _dup2(nowhere, descriptor) != 0) hk_leave_parent();
    SetStdHandle(standard, hk_handle_of(descriptor));
    return own;
}

bool hk_join_parent(hk_channel *channel) {
    if (GetFileType(GetStdHandle(STD_INPUT_HANDLE)) != FILE_TYPE_PIPE ||
        GetFileType(GetStdHandle(STD_OUTPUT_HANDLE)) != FILE_TYPE_PIPE)
        return false;
    /* A crash must end the process, and not wait in a dialog. */
    SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
    channel->in = (intptr_t)take_over(STD_INPUT_HANDLE, 0);
    channel->out = (intptr_t)take_over(STD_OUTPUT_HANDLE, 1);
    return true;
}
