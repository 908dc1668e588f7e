/* Turns an OpenCL source file into a C header that holds it as a string.
 *
 *     clsrc_to_header ROOT NAME HEADER [DEPFILE]
 *
 * NAME, like every `#include "..."` in it, is a path under ROOT; "cpu/conv.cl" defines `kernel_cpu_conv`.
 * Included files are pasted in between #line directives, so a driver's errors name the real file and line. */
#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 32, MAX_PATH = 4096 };

typedef struct source {
    char name[MAX_PATH];
    FILE *file;
    long line;
    bool in_comment;
    bool has_included;
} source;

typedef struct converter {
    const char *root;
    FILE *header;
    FILE *depfile; /* may be NULL */
    source stack[MAX_DEPTH];
    int depth;
} converter;

static bool fail(const converter *c, const char *subject, const char *cause) {
    fputs("clsrc_to_header: ", stderr);
    if (c->depth > 0) fprintf(stderr, "%s:%ld: ", c->stack[c->depth - 1].name, c->stack[c->depth - 1].line);
    fprintf(stderr, "%s: %s\n", subject, cause);
    return false;
}

/* Octal escapes have three digits, so they never swallow the next character; '?' could start a trigraph. */
static void write_escaped(FILE *out, const char *bytes, size_t size) {
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (byte == '"' || byte == '\\' || byte == '?')
            fprintf(out, "\\%c", byte);
        else if (byte < ' ' || byte > '~')
            fprintf(out, "\\%03o", byte);
        else
            fputc(byte, out);
    }
}

static void write_line(FILE *out, const char *bytes, size_t size) {
    fputs("\n    \"", out);
    write_escaped(out, bytes, size);
    fputs("\\n\"", out);
}

static void write_position(FILE *out, const source *s) {
    fprintf(out, "\n    \"#line %ld \\\"", s->line + 1);
    write_escaped(out, s->name, strlen(s->name));
    fputs("\\\"\\n\"", out);
}

static void write_make_path(FILE *out, const char *path) {
    for (; *path; path++) {
        if (*path == ' ' || *path == '#') fputc('\\', out);
        if (*path == '$') fputc('$', out);
        fputc(*path, out);
    }
}

static void write_symbol(FILE *out, const char *name) {
    const char *extension = strrchr(name, '.');
    fputs("kernel_", out);
    for (; *name && name != extension; name++) fputc(isalnum((unsigned char)*name) ? *name : '_', out);
}

static bool enter(converter *c, const char *name) {
    char path[MAX_PATH];
    for (int i = 0; i < c->depth; i++)
        if (strcmp(c->stack[i].name, name) == 0) return fail(c, name, "includes itself");
    if (c->depth == MAX_DEPTH) return fail(c, name, "includes are nested too deeply");
    if (snprintf(path, sizeof path, "%s/%s", c->root, name) >= MAX_PATH)
        return fail(c, name, "the path is too long");
    FILE *file = fopen(path, "rb");
    if (!file) return fail(c, path, strerror(errno));

    source *s = &c->stack[c->depth++];
    *s = (source){.file = file};
    memcpy(s->name, name, strlen(name) + 1);
    write_position(c->header, s);
    if (c->depfile) {
        fputc(' ', c->depfile);
        write_make_path(c->depfile, path);
    }
    return true;
}

static bool leave(converter *c) {
    source *s = &c->stack[--c->depth];
    bool readable = !ferror(s->file);
    fclose(s->file);
    if (c->depth > 0) write_position(c->header, &c->stack[c->depth - 1]);
    return readable || fail(c, s->name, "cannot be read");
}

/* What follows `#word` and its blanks, or NULL if the line is not that directive. */
static char *after_directive(char *line, const char *word) {
    line += strspn(line, " \t");
    if (*line != '#') return NULL;
    line += 1 + strspn(line + 1, " \t");
    if (strncmp(line, word, strlen(word)) != 0) return NULL;
    line += strlen(word);
    return line + strspn(line, " \t");
}

static void track_comments(source *s, const char *line, size_t size) {
    bool in_string = false;
    for (size_t i = 0; i + 1 < size; i++) {
        if (s->in_comment) {
            s->in_comment = !(line[i] == '*' && line[i + 1] == '/');
            i += !s->in_comment;
        } else if (line[i] == '\\') {
            i++;
        } else if (line[i] == '"') {
            in_string = !in_string;
        } else if (!in_string && line[i] == '/') {
            if (line[i + 1] == '/') return;
            s->in_comment = line[i + 1] == '*';
            i += s->in_comment;
        }
    }
}

static bool convert_line(converter *c, char *line, size_t size) {
    source *s = &c->stack[c->depth - 1];
    s->line++;
    char *quote = s->in_comment ? NULL : after_directive(line, "include");
    if (quote) {
        char *end = *quote == '"' ? strchr(quote + 1, '"') : NULL;
        if (!end) return fail(c, "#include", "expected a path in double quotes");
        *end = '\0';
        s->has_included = true;
        return enter(c, quote + 1);
    }
    if (line[size - 1] == '\n') size--;
    write_line(c->header, line, size);
    track_comments(s, line, size);

    /* The #line after an include is skipped with the branch that holds it, so say it again. */
    bool ends_branch = after_directive(line, "el") || after_directive(line, "endif");
    if (s->has_included && ends_branch && !s->in_comment && size > 0 && line[size - 1] != '\\')
        write_position(c->header, s);
    return true;
}

/* getline(), which Windows lacks. */
static size_t read_line(FILE *file, char **line, size_t *capacity) {
    size_t size = 0;
    for (int c = 0; c != '\n' && (c = getc(file)) != EOF;) {
        if (size + 2 > *capacity) {
            char *longer = realloc(*line, *capacity = 2 * size + 256);
            if (!longer) abort();
            *line = longer;
        }
        (*line)[size++] = (char)c;
        (*line)[size] = '\0';
    }
    return size;
}

static bool convert(converter *c, const char *name) {
    fputs("/* Written by clsrc_to_header. */\n#pragma once\n\nstatic const char ", c->header);
    write_symbol(c->header, name);
    fputs("[] =", c->header);

    char *line = NULL;
    size_t capacity = 0;
    bool ok = enter(c, name);
    while (ok && c->depth > 0) {
        size_t size = read_line(c->stack[c->depth - 1].file, &line, &capacity);
        ok = size > 0 ? convert_line(c, line, size) : leave(c);
    }
    while (c->depth > 0) leave(c);
    free(line);
    fputs(";\n", c->header);
    return ok;
}

static bool finish(const converter *c, FILE *file, const char *path) {
    bool written = !ferror(file);
    return (fclose(file) == 0 && written) || fail(c, path, "cannot be written");
}

static bool convert_with_depfile(converter *c, const char *name, const char *target, const char *path) {
    c->depfile = fopen(path, "wb");
    if (!c->depfile) return fail(c, path, strerror(errno));
    write_make_path(c->depfile, target);
    fputc(':', c->depfile);
    bool ok = convert(c, name);
    fputc('\n', c->depfile);
    return finish(c, c->depfile, path) && ok;
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 5) {
        fputs("usage: clsrc_to_header ROOT NAME HEADER [DEPFILE]\n", stderr);
        return 2;
    }
    static converter c;
    c.root = argv[1];
    c.header = fopen(argv[3], "wb");
    if (!c.header) {
        fail(&c, argv[3], strerror(errno));
        return 1;
    }
    bool ok = argc == 5 ? convert_with_depfile(&c, argv[2], argv[3], argv[4]) : convert(&c, argv[2]);
    ok = finish(&c, c.header, argv[3]) && ok;
    /* A partial header would look up to date to the next build. */
    if (!ok) remove(argv[3]);
    return ok ? 0 : 1;
}
