/* A step that is made of others: threads take its items in turn, each with memory of its own. */
typedef struct crew crew;
struct crew {
    void (*take)(const crew *, word item, void *memory);
    step_fn matmul; /* if it takes products */
    const team *team;
    word items, bytes, members, next;
    char *memory;
};

static inline void take_items(const void *given, word member, word end) {
    crew *w = (crew *)given;
    for (word item; (item = __atomic_fetch_add(&w->next, 1, __ATOMIC_RELAXED)) < w->items;)
        w->take(w, item, w->memory + member * w->bytes);
}

static inline void run_crew(crew *w, word cost) {
    w->members = MIN(w->team->threads(cost), w->items);
    w->bytes = CEIL_DIV(w->bytes, 256) * 256;
    if ((w->memory = w->team->spare(w->members * w->bytes)))
        w->team->split(take_items, w, w->members, cost);
}
