/* Reports more cores than there are. Fewer could overrun an array that is indexed by core. */
#include "shim.h"

#include <sys/sysinfo.h>
#include <unistd.h>

long sysconf(int name) {
    int cores = name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF;
    return NEXT(sysconf)(name) + (cores ? setting("ISOARCH_MORE_CORES") : 0);
}

int get_nprocs(void) { return sysconf(_SC_NPROCESSORS_ONLN); }
