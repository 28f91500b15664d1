/* The launcher's maths functions, in the forms that C and numpy call, and the way to them.
 *
 * FUNCTIONS has a row for each: the number of its loop over doubles, C's name, and its arity.
 * A float is computed as a double, and rounded again.
 */
#include <fenv.h>
#include <float.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#define BLOCK 256

typedef void (*loop_fn)(char *const *, const word *, const word *, word, word);
typedef struct { const char *name; loop_fn loop; int arity; } function;

#define DESCRIBE(number, name, arity) \
    static const function the_##name = {#name, loop_##number, arity};
FUNCTIONS(DESCRIBE)

/* A child may have been started on another machine, with this one's environment. */
int ik_runs_here(void) {
#if defined(__AVX512F__)
    return __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
#elif defined(__AVX2__)
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return 1;
#endif
}

/* So that Python can see that a call came here. */
static __thread word calls;
word ik_calls(void) { return calls; }

/* A loop computes every branch, so its own exceptions mean nothing. numpy's warnings need C's. */
static int exceptions(const function *f, double x, double y, double result, double least) {
    if (result != result) return x == x && y == y ? FE_INVALID : 0;
    if (!__builtin_isfinite(x) || !__builtin_isfinite(y)) return 0;
    int grows = f == &the_exp || f == &the_exp2 || f == &the_pow;
    if (__builtin_isinf(result)) {
        int is_pole = f->arity == 1 ? __builtin_fabs(x) <= 1 : f == &the_pow && x == 0;
        return is_pole ? FE_DIVBYZERO : FE_OVERFLOW;
    }
    return grows && x != 0 && __builtin_fabs(result) < least ? FE_UNDERFLOW : 0;
}

/* Python's arithmetic follows the processor's modes, which another library may have changed. */
#ifdef __x86_64__
#define SAVE_STATE unsigned state = __builtin_ia32_stmxcsr(); __builtin_ia32_ldmxcsr(0x1fbf)
#define RESTORE_STATE __builtin_ia32_ldmxcsr(state)
#else
#define SAVE_STATE fenv_t state; fegetenv(&state); fesetenv(FE_DFL_ENV)
#define RESTORE_STATE fesetenv(&state)
#endif

/* One element at a time if a result is a later operand, as in `reduce` and `accumulate`. */
static word block_for(int arity, char **at, const intptr_t *steps, word count) {
    char *out = at[arity], *out_end = out + (count - 1) * steps[arity];
    for (int i = 0; i < arity; i++) {
        char *in = at[i], *in_end = in + (count - 1) * steps[i];
        if (in == out && steps[i] == steps[arity] && steps[i]) continue;
        int is_below = in < MIN(out, out_end) && in_end < MIN(out, out_end);
        int is_above = out < MIN(in, in_end) && out_end < MIN(in, in_end);
        if (!is_below && !is_above) return 1;
    }
    return BLOCK;
}

#define APPLY(T, least) \
    static __attribute__((noinline)) int compute_##T(const function *f, char **at, word count, \
                                                     const intptr_t *steps) { \
        double x[3][BLOCK]; \
        const word none[3] = {0}, block = block_for(f->arity, at, steps, count); \
        char *const rows[3] = {(char *)x[0], (char *)x[1], (char *)x[2]}; \
        int raised = 0; \
        for (word first = 0; first < count; first += block) { \
            const word n = MIN(block, count - first), padded = CEIL_DIV(n, LANES) * LANES; \
            for (int k = 0; k < f->arity; k++) \
                for (word i = 0; i < padded; i++) \
                    x[k][i] = *(T *)(at[k] + (first + MIN(i, n - 1)) * steps[k]); \
            f->loop(rows, none, none, 1, padded); \
            for (word i = 0; i < n; i++) { \
                T result = x[f->arity][i]; \
                if (!(__builtin_fabs(result) >= least && __builtin_isfinite(result))) \
                    raised |= exceptions(f, x[0][i], x[f->arity - 1][i], result, least); \
                *(T *)(at[f->arity] + (first + i) * steps[f->arity]) = result; \
            } \
        } \
        return raised; \
    } \
    static void apply_##T(const function *f, char **at, word count, const intptr_t *steps) { \
        SAVE_STATE; \
        int raised = compute_##T(f, at, count, steps); \
        RESTORE_STATE; \
        if (raised) feraiseexcept(raised); \
        calls++; \
    } \
    static T one_##T(const function *f, T x, T y) { \
        char *at[3] = {(char *)&x, (char *)&y, (char *)&y}; \
        apply_##T(f, at, 1, (const intptr_t[3]){0}); \
        return y; \
    }
APPLY(double, DBL_MIN)
APPLY(float, FLT_MIN)

#define PARAMETERS_1(T) (T x)
#define PARAMETERS_2(T) (T x, T y)
#define SECOND_1 0
#define SECOND_2 y
#define FORMS(T, name, arity) \
    static T name##_##T PARAMETERS_##arity(T) { return one_##T(&the_##name, x, SECOND_##arity); } \
    void ik_##name##_##T(char **at, const intptr_t *count, const intptr_t *steps, void *data) { \
        apply_##T(&the_##name, at, *count, steps); \
    }
#define DEFINE(number, name, arity) FORMS(double, name, arity) FORMS(float, name, arity)
FUNCTIONS(DEFINE)

/* A compiler joins the sine and the cosine of one angle into this. */
#define SINCOS(T) static void sincos_##T(T x, T *s, T *c) { *s = sin_##T(x), *c = cos_##T(x); }
SINCOS(double)
SINCOS(float)

#define NAMES(number, name, arity) {#name, name##_double}, {#name "f", name##_float},
static const struct { const char *name; void *address; } ours[] = {
    FUNCTIONS(NAMES) NAMES(0, sincos, 0)
};

#define EACH_SEGMENT(p, object) \
    for (const ElfW(Phdr) *p = object->dlpi_phdr; p < object->dlpi_phdr + object->dlpi_phnum; p++)

/* Whether the loader made this page read-only once it had filled it. */
static int is_locked(const struct dl_phdr_info *object, uintptr_t start, uintptr_t page) {
    EACH_SEGMENT(p, object) {
        uintptr_t low = object->dlpi_addr + p->p_vaddr, high = low + p->p_memsz;
        if (p->p_type == PT_GNU_RELRO && start >= (low & -page) && start < (high & -page)) return 1;
    }
    return 0;
}

/* Where the loader wrote the address of one of the C library's functions, write ours. */
static int redirect_slots(const struct dl_phdr_info *object, const ElfW(Rela) *slots, word bytes,
                          const ElfW(Sym) *symbols, const char *names) {
    const uintptr_t page = sysconf(_SC_PAGESIZE);
    for (const ElfW(Rela) *slot = slots; slots && (char *)slot < (char *)slots + bytes; slot++) {
        const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(slot->r_info)];
        if (!symbol->st_name || symbol->st_shndx != SHN_UNDEF || slot->r_addend) continue;
        for (size_t i = 0; i < sizeof ours / sizeof *ours; i++) {
            if (strcmp(names + symbol->st_name, ours[i].name)) continue;
            uintptr_t address = object->dlpi_addr + slot->r_offset, start = address & -page;
            int locked = is_locked(object, start, page);
            if (locked && mprotect((void *)start, page, PROT_READ | PROT_WRITE)) return 1;
            *(void **)address = ours[i].address;
            if (locked) mprotect((void *)start, page, PROT_READ);
        }
    }
    return 0;
}

static int redirect_object(struct dl_phdr_info *object, size_t size, void *inside) {
    const ElfW(Dyn) *entry = NULL;
    int is_wanted = 0;
    EACH_SEGMENT(p, object) {
        uintptr_t start = object->dlpi_addr + p->p_vaddr;
        is_wanted |= p->p_type == PT_LOAD && (uintptr_t)inside - start < p->p_memsz;
        if (p->p_type == PT_DYNAMIC) entry = (void *)start;
    }
    if (!is_wanted || !entry) return 0;
    uintptr_t value[DT_NUM] = {0};
    for (; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag < DT_NUM) value[entry->d_tag] = entry->d_un.d_val;
    /* Some loaders leave these as offsets. */
#define TABLE(tag) \
    (void *)(value[tag] + (value[tag] && value[tag] < object->dlpi_addr ? object->dlpi_addr : 0))
    const void *symbols = TABLE(DT_SYMTAB), *names = TABLE(DT_STRTAB);
    return redirect_slots(object, TABLE(DT_RELA), value[DT_RELASZ], symbols, names) ||
           redirect_slots(object, TABLE(DT_JMPREL), value[DT_PLTRELSZ], symbols, names);
}

/* From now on, the program or library that holds this address calls our functions. */
int ik_redirect(void *inside) { return dl_iterate_phdr(redirect_object, inside); }
