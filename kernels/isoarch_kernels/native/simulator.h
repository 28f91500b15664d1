/* Enough of CUDA to run our kernels on the host.
 *
 * Each thread of a block is a coroutine that runs until its next barrier. Threads take their turns
 * upwards in one block and downwards in the next, so a missing barrier reads stale data.
 */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define KERNEL static void
#define UNROLL
#define __shared__ static
#define __align__(n) __attribute__((aligned(n)))

#define STACK_BYTES (64 << 10)

static struct { unsigned x; } threadIdx, blockIdx, gridDim;
static struct {
    ucontext_t scheduler, *threads;
    void (*entry)(void **);
    void **arguments;
    unsigned waiting, line, is_split;
} block;

#define __syncthreads() barrier(__LINE__)
static void barrier(unsigned line) {
    block.is_split |= block.waiting++ && line != block.line;
    block.line = line;
    swapcontext(&block.threads[threadIdx.x], &block.scheduler);
}

static void run_thread(void) { block.entry(block.arguments); }

static int run_block(unsigned threads, char *stacks) {
    for (unsigned t = 0; t < threads; t++) {
        getcontext(&block.threads[t]);
        block.threads[t].uc_stack =
            (stack_t){.ss_sp = stacks + t * STACK_BYTES, .ss_size = STACK_BYTES};
        block.threads[t].uc_link = &block.scheduler;
        makecontext(&block.threads[t], run_thread, 0);
    }
    do {
        block.waiting = block.is_split = 0;
        for (unsigned turn = 0; turn < threads; turn++) {
            threadIdx.x = blockIdx.x % 2 ? threads - 1 - turn : turn;
            swapcontext(&block.scheduler, &block.threads[threadIdx.x]);
        }
    } while (block.waiting == threads && !block.is_split);
    return block.waiting != 0;
}

/* Returns 1 if a block's threads did not all reach the same barrier, and 2 if memory ran out.
 * As for cuLaunchKernel, `arguments` holds the address of each argument. */
int simulate(void (*entry)(void **), unsigned blocks, unsigned threads, void **arguments) {
    char *stacks = malloc((size_t)threads * STACK_BYTES);
    block.threads = malloc(threads * sizeof(ucontext_t));
    block.entry = entry, block.arguments = arguments, gridDim.x = blocks;
    int status = stacks && block.threads ? 0 : 2;
    for (blockIdx.x = 0; blockIdx.x < blocks && !status; blockIdx.x++)
        status = run_block(threads, stacks);
    free(stacks);
    free(block.threads);
    return status;
}
