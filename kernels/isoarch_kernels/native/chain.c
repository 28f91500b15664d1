/* Take a block at a time through several steps. schedule/chains.py has the reason. */
#define MOST_LOCAL_BYTES (4 << 20)

typedef struct { word cost, blocks, links, local_bytes, rest[]; } chain_settings;
/* Each operand's place follows, then the settings. A whole block's come first, then the last's. */
typedef struct { word functions[2], operands, length; } chain_link;
/* `operand` is one of the chain's, or -1 for the thread's own memory. */
typedef struct { word operand, offset, block_bytes; } chain_place;
typedef struct { crew crew; const chain_settings *s; char *const *operands; } chain_job;

static void split_for_one(range_fn fn, const void *job, word count, word _) { fn(job, 0, count); }
static word one_thread(word cost) { return 1; }

static void take_block(const crew *w, word block, void *memory) {
    const chain_job *j = (const chain_job *)w;
    const team alone = {split_for_one, one_thread, w->team->scratch};
    const word *words = j->s->rest, is_last = block == w->items - 1;
    for (word i = 0; i < j->s->links; i++) {
        const chain_link *link = (const chain_link *)words;
        const chain_place *p = (const chain_place *)(link + 1);
        char *at[link->operands];
        for (word n = 0; n < link->operands; n++, p++)
            at[n] = (p->operand < 0 ? memory : j->operands[p->operand]) + p->offset +
                    block * p->block_bytes;
        words = (const word *)p;
        ((step_fn)link->functions[is_last])(at, words + is_last * link->length,
                                            w->members > 1 ? &alone : w->team);
        words += 2 * link->length;
    }
}

void ik_chain(char *const *operands, const word *words, const team *team) {
    const chain_settings *s = (const chain_settings *)words;
    chain_job j = {{take_block, 0, team, s->blocks, s->local_bytes + 1}, s, operands};
    /* Blocks that are few or very large go in turn, and the threads share each of their steps. */
    const word within = team->threads(s->cost / s->blocks / s->links / 8);
    const int are_few = s->blocks < 4 * within && s->blocks % within;
    run_crew(&j.crew, within > 1 && (are_few || s->local_bytes > MOST_LOCAL_BYTES) ? 0 : s->cost);
}
