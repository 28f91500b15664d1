/* What the runtime gives each step of a plan. */
#include <stdint.h>
#include <string.h>

typedef int64_t word;
typedef void (*range_fn)(const void *job, word first, word end);

typedef struct {
    /* Cover [0, items) with calls to fn. The cost of the whole job is in rough nanoseconds. */
    void (*split)(range_fn fn, const void *job, word items, word cost);
    /* How many threads a job of this cost would get. */
    word (*threads)(word cost);
    /* The calling thread's own SCRATCH_BYTES, aligned to a page. */
    void *(*scratch)(void);
    /* Memory for this step alone. If there is none it gives NULL, and the call fails. */
    void *(*spare)(word bytes);
} team;
typedef void (*step_fn)(char *const *operands, const word *settings, const team *);

#define SCRATCH_BYTES (2 << 20)
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))

/* Where the index-th element, in row-major order, lies in a strided array. */
static inline word offset_of(word index, word rank, const word *shape, const word *strides) {
    word offset = 0;
    for (word axis = rank - 1; axis > 0; axis--) {
        offset += index % shape[axis] * strides[axis];
        index /= shape[axis];
    }
    return rank ? offset + index * strides[0] : 0;
}

static inline word product(word rank, const word *shape) {
    word size = 1;
    for (word axis = 0; axis < rank; axis++) size *= shape[axis];
    return size;
}
