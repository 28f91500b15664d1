/* The walks again, for 32-bit programs that are built for 64-bit times. */
#if __SIZEOF_LONG__ == 4
#define TWIN 2
#include "walks.h"
#endif
