/* Reports more cores than there are. Fewer could overrun an array that is indexed by core. */
#include "callers.h"

#include <sys/sysinfo.h>
#include <unistd.h>

long sysconf(int name) {
    int cores = name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF;
    int more = cores && caller_of("threads") != HELD;
    return NEXT(sysconf)(name) + (more ? setting("ISOARCH_MORE_CORES") : 0);
}

int get_nprocs(void) { return sysconf(_SC_NPROCESSORS_ONLN); }
