// The switches of the mutants that are planted in ggml's CPU back end.

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#define MUTANT_LIMIT 4096
#define MUTANT(n) ((mutants_reached[n] || (mutants_reached[n] = 1)) && mutant_active == (n))

// All of ggml's libraries must share these. The base library would otherwise hide a copy of its own,
// which the reference mode does not turn off, and the peer would compare its mutants with themselves.
#define MUTANT_SHARED __attribute__((weak, visibility("default")))
MUTANT_SHARED unsigned char mutants_unrecorded[MUTANT_LIMIT];
MUTANT_SHARED unsigned char *mutants_reached = mutants_unrecorded;
MUTANT_SHARED unsigned char *mutants_recorded = mutants_unrecorded;
MUTANT_SHARED int mutant_chosen = -1, mutant_active = -1;

static inline void mutants_enable(int is_on) {
    mutant_active = is_on ? mutant_chosen : -1;
    mutants_reached = is_on ? mutants_recorded : mutants_unrecorded;
}

__attribute__((constructor)) static void mutants_start(void) {
    const char *active = getenv("MUTANT_ACTIVE"), *file = getenv("MUTANTS_REACHED");
    mutant_chosen = active ? atoi(active) : -1;
    if (file) {
        int flags = PROT_READ | PROT_WRITE;
        mutants_recorded = (unsigned char *)mmap(NULL, MUTANT_LIMIT, flags, MAP_SHARED, open(file, O_RDWR), 0);
    }
    mutants_enable(1);
}
