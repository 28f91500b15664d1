/* The walks again, for 32-bit programs that are built for large files. */
#if __SIZEOF_LONG__ == 4
#define TWIN 1
#include "walks.h"
#endif
