/* --help and the manual page, from the tables of commands and options. */
#include <string.h>

#include "tool/husk/arguments.h"

enum { HELP_COLUMN = 26 };

static void print_models(FILE *stream) {
    fputs("MODEL is a .husk or .onnx file, or a built-in network:\n", stream);
    for (int i = 0; husk_network_name(i); i++) fprintf(stream, "%s%s", i ? ", " : "", husk_network_name(i));
    fputs(".\n", stream);
}

void print_overview(FILE *stream) {
    fputs("Husk trains and runs small neural networks on any OpenCL device.\n\n", stream);
    for (const command *cmd = commands; cmd->name; cmd++)
        fprintf(stream, "  husk %-8s%-19s%s\n", cmd->name, cmd->operands, cmd->summary);
    fputc('\n', stream);
    print_models(stream);
    fputs("'husk COMMAND --help' lists the options, and 'husk --version' prints the version.\n", stream);
}

void print_help(const command *cmd) {
    printf("usage: husk %s %s%s[OPTION...]\n%s\n\n", cmd->name, cmd->operands, *cmd->operands ? " " : "",
           cmd->summary);
    for (const option *o = options; o->name; o++) {
        if (!(o->commands & cmd->id)) continue;
        int width = printf("  --%s %s", o->name, o->value_name ? o->value_name : "");
        if (width >= HELP_COLUMN) {
            putchar('\n');
            width = 0;
        }
        printf("%*s%s\n", HELP_COLUMN - width, "", o->help);
    }
    if (cmd->least_operands > 0) {
        putchar('\n');
        print_models(stdout);
    }
}

/* Writes text in which hyphens and quotes stay the characters that a user types. */
static void print_roff(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    for (; *text; text++) {
        if (*text == '-' || *text == '\'')
            fputs(*text == '-' ? "\\-" : "\\(aq", stdout);
        else
            putchar(*text);
    }
    fputs(after, stdout);
}

static void print_manual_option(const option *o) {
    print_roff(".TP\n\\fB\\-\\-", o->name, "\\fR");
    if (o->value_name) print_roff(" \\fI", o->value_name, "\\fR");
    print_roff("\n", o->help, "\n");
    const char *separator = "[";
    for (const command *cmd = commands; cmd->name; cmd++) {
        if (!(o->commands & cmd->id)) continue;
        printf("%s%s", separator, cmd->name);
        separator = ", ";
    }
    puts("]");
}

void print_manual(void) {
    printf(".TH HUSK 1 \"\" \"Husk %s\"\n", husk_version_string());
    puts(".SH NAME\nhusk \\- train and run small neural networks on any OpenCL device\n"
         ".SH SYNOPSIS\n.B husk\n.I COMMAND\n.RI [ ARGUMENT ...]\n.RI [ OPTION ...]\n.SH COMMANDS");
    for (const command *cmd = commands; cmd->name; cmd++) {
        print_roff(".TP\n\\fBhusk ", cmd->name, "\\fR ");
        print_roff("\\fI", cmd->operands, "\\fR\n");
        print_roff("", cmd->summary, "\n");
    }
    puts(".PP");
    print_models(stdout);
    puts("Results go to standard output; progress and messages go to standard error.\n.SH OPTIONS\n"
         "Defaults are in round brackets, and the commands that take an option in square ones.");
    for (const option *o = options; o->name; o++) print_manual_option(o);
    puts(".SH ENVIRONMENT\n"
         ".TP\n.B HUSK_DEVICE\nthe device to use without \\fB\\-\\-device\\fR\n"
         ".TP\n.B HUSK_KERNELS\n\\fBcpu\\fR or \\fBgpu\\fR forces that family of kernels on any device\n"
         ".TP\n.B XDG_CACHE_HOME\nbuilt OpenCL programs are kept under it, or else under ~/.cache\n"
         ".SH EXIT STATUS\n0 on success, 1 on bad input, failure or Ctrl\\-C, and 2 on wrong usage.\n"
         ".SH EXAMPLES\n.nf\n"
         "husk train resnet20 \\-\\-data pictures \\-\\-epochs 20 \\-\\-out model.husk\n"
         "husk run model.husk photo.jpg\n"
         "husk convert model.husk model.onnx\n.fi");
}
