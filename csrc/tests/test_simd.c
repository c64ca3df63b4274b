/* Checks the choice of instruction set, and runs vocabulary.c on each that is supported.
 * CM_EXPECTED_ISA, if set, names the one that must be chosen. An argument is the number of samples
 * for the accuracy of exp and log. */
#include "dispatch.h"
#include "status.h"

#include "harness.h"

#define DECLARE_CHECK(isa) int check_vocabulary_##isa(const char *name, int samples);
#define CHECK_ADDRESS(isa) check_vocabulary_##isa,
CM_EACH_ISA(DECLARE_CHECK)

int main(int argc, char **argv) {
    int (*const checks[])(const char *, int) = {CM_EACH_ISA(CHECK_ADDRESS)};
    const char *chosen = cm_active_kernels()->isa, *expected = getenv("CM_EXPECTED_ISA");
    SET_CONTEXT("%s was chosen", chosen);
    if (expected && *expected) EXPECT(strcmp(chosen, expected) == 0);
    EXPECT(cm_use_isa("none") == CM_BAD_ARGUMENT && !cm_supported_isa(-1));
    for (int i = 0; cm_supported_isa(i); i++) {
        const char *isa = cm_supported_isa(i);
        EXPECT(cm_use_isa(isa) == CM_OK && strcmp(cm_active_kernels()->isa, isa) == 0);
        failures += checks[i](isa, argc > 1 ? atoi(argv[1]) : 40000);
    }
    EXPECT(strcmp(chosen, cm_active_kernels()->isa) == 0);
    return failures != 0;
}
