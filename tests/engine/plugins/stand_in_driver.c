/* A stand-in for libcuda.so.1, so that NVIDIA's real bindings can be driven without a GPU.
 *
 * It is strict where the driver is: a thread needs a current context, a copy must lie in one
 * allocation, and a module must be an ELF image for a GPU. It then runs the host build of the same
 * source, which the test names in HOST_MODULE. FAIL names a call that should report a fault.
 * STAND_IN_SM, STAND_IN_CUDA and STAND_IN_BYTES choose the GPU, the driver and the memory.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_IMAGE = 200, INVALID_CONTEXT, NOT_FOUND = 500,
       ILLEGAL_ADDRESS = 700, EM_CUDA = 190, SLOTS = 10000 };
typedef struct { int (*simulate)(void *, unsigned, unsigned, void **); void *entry; } function;

static int context;
static __thread void *stack[16];
static __thread int depth;
static struct { char *start; size_t size; } blocks[SLOTS];
static size_t used;

#define MAY_FAIL if (getenv("FAIL") && !strcmp(getenv("FAIL"), __func__)) return ILLEGAL_ADDRESS
#define IN_CONTEXT MAY_FAIL; if (stack[depth] != &context) return INVALID_CONTEXT

static long setting(const char *name, long usual) {
    return getenv(name) ? atol(getenv(name)) : usual;
}

static int is_allocated(char *start, size_t size) {
    for (int i = 0; i < SLOTS; i++)
        if (size && blocks[i].start <= start && start + size <= blocks[i].start + blocks[i].size)
            return 1;
    return 0;
}

int cuInit(unsigned flags) { MAY_FAIL; return flags; }
int cuDeviceGet(int *device, int ordinal) { MAY_FAIL; *device = ordinal; return SUCCESS; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    MAY_FAIL;
    int sm = setting("STAND_IN_SM", 90);
    *value = attribute == 75 ? sm / 10 : sm % 10;
    return attribute == 75 || attribute == 76 ? SUCCESS : INVALID_VALUE;
}
int cuDevicePrimaryCtxRetain(void **out, int device) { MAY_FAIL; *out = &context; return SUCCESS; }
int cuDevicePrimaryCtxRelease_v2(int device) { return SUCCESS; }
int cuDriverGetVersion(int *out) { MAY_FAIL; *out = setting("STAND_IN_CUDA", 13000); return SUCCESS; }
int cuDeviceGetName(char *name, int size, int device) {
    snprintf(name, size, "a stand-in, not a GPU");
    return SUCCESS;
}
int cuCtxGetCurrent(void **out) { *out = stack[depth]; return SUCCESS; }
int cuCtxSetCurrent(void *given) { stack[depth] = given; return SUCCESS; }
int cuCtxPushCurrent(void *given) { MAY_FAIL; stack[++depth] = given; return SUCCESS; }
int cuCtxPopCurrent(void **out) {
    if (!depth) return INVALID_CONTEXT;
    *out = stack[depth--];
    MAY_FAIL;
    return SUCCESS;
}
int cuCtxSynchronize(void) { IN_CONTEXT; return SUCCESS; }
int cuGetErrorString(int status, const char **text) {
    *text = "the stand-in's text";
    return SUCCESS;
}

int cuMemAlloc(char **out, size_t size) {
    IN_CONTEXT;
    if (!size) return INVALID_VALUE;
    for (int i = 0; i < SLOTS && used + size <= setting("STAND_IN_BYTES", 4 << 20); i++) {
        if (blocks[i].start) continue;
        *out = blocks[i].start = memset(malloc(size), 0xff, size);
        used += blocks[i].size = size;
        return SUCCESS;
    }
    return OUT_OF_MEMORY;
}

int cuMemFree(char *start) {
    IN_CONTEXT;
    for (int i = 0; i < SLOTS; i++) {
        if (blocks[i].start != start) continue;
        used -= blocks[i].size;
        free(start);
        memset(&blocks[i], 0, sizeof blocks[i]);
        return SUCCESS;
    }
    return INVALID_VALUE;
}

static int copy(char *to, char *from, size_t size, char *on_device) {
    if (!is_allocated(on_device, size)) return INVALID_VALUE;
    memcpy(to, from, size);
    return SUCCESS;
}
int cuMemcpyHtoD(char *to, char *from, size_t size) { IN_CONTEXT; return copy(to, from, size, to); }
int cuMemcpyDtoH(char *to, char *from, size_t size) {
    IN_CONTEXT;
    return copy(to, from, size, from);
}

int cuModuleLoadData(void **module, const unsigned char *image) {
    IN_CONTEXT;
    if (memcmp(image, "\177ELF", 4) || image[18] != EM_CUDA) return INVALID_IMAGE;
    return (*module = dlopen(getenv("HOST_MODULE"), RTLD_NOW)) ? SUCCESS : INVALID_IMAGE;
}

int cuModuleGetFunction(function **out, void *module, const char *name) {
    IN_CONTEXT;
    char entry[100];
    snprintf(entry, sizeof entry, "host_%s", name);
    *out = malloc(sizeof(function));
    **out = (function){dlsym(module, "simulate"), dlsym(module, entry)};
    return (*out)->entry ? SUCCESS : NOT_FOUND;
}

int cuLaunchKernel(function *f, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                   unsigned block_y, unsigned block_z, unsigned shared, void *stream,
                   void **arguments, void **extra) {
    IN_CONTEXT;
    if (!blocks || threads > 1024 || grid_y * grid_z * block_y * block_z != 1) return INVALID_VALUE;
    if (shared || stream || extra || !is_allocated(*(char **)arguments[0], 1)) return INVALID_VALUE;
    return f->simulate(f->entry, blocks, threads, arguments) ? ILLEGAL_ADDRESS : SUCCESS;
}

/* NVRTC asks any driver that it finds for this. */
int cuGetExportTable(const void **table, const void *id) { *table = NULL; return NOT_FOUND; }

/* For stand_in_tensors.py. Autograd asks c10::cuda::device_count(), and then for a context. */
int pytorch_devices;
signed char _ZN3c104cuda12device_countEv(void) { return pytorch_devices; }
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active) {
    *flags = *active = 0;
    return SUCCESS;
}

/* The bindings find every call through this one. */
int cuGetProcAddress_v2(const char *name, void **out, int version, uint64_t flags, int *status) {
    *out = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    if (status) *status = !*out;
    return SUCCESS;
}
