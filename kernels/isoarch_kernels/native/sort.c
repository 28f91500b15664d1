/* A stable sort, one line at a time. It is given the keys, a spare line, and the line for their positions.
 * The last two are contiguous, and have room for `count` positions. The first `size` are wanted. */
#define FEW 24
#define DIGIT_BITS 8
#define SPARE_BITS 7
#define BUCKETS (1 << DIGIT_BITS)

static int bit_length(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }

static void sort_by_insertion(uint64_t *keys, uint64_t *places, word n) {
    for (word i = 1, j; i < n; i++) {
        const uint64_t key = keys[i], place = places[i];
        for (j = i; j && key < keys[j - 1]; j--) keys[j] = keys[j - 1], places[j] = places[j - 1];
        keys[j] = key, places[j] = place;
    }
}

/* By so many digits from the bit `low` up, the lowest first. Returns the array that has them. */
static uint64_t *sort_by_digits(uint64_t *from, uint64_t *to, word n, int low, int digits) {
    word starts[digits][BUCKETS];
    memset(starts, 0, sizeof starts);
    for (word i = 0; i < n; i++) {
        uint64_t rest = from[i] >> low;
        for (int d = 0; d < digits; d++, rest >>= DIGIT_BITS) starts[d][rest % BUCKETS]++;
    }
    for (int d = 0; d < digits; d++, low += DIGIT_BITS) {
        word *start = starts[d];
        if (start[(from[0] >> low) % BUCKETS] == n) continue;
        for (word bucket = 0, total = 0; bucket < BUCKETS; bucket++) {
            const word here = start[bucket];
            start[bucket] = total, total += here;
        }
        for (word i = 0; i < n; i++) {
            const uint64_t item = from[i];
            to[start[(item >> low) % BUCKETS]++] = item;
        }
        uint64_t *other = from;
        from = to, to = other;
    }
    return from;
}

/* Put these n places in the order of their keys. Each shares a word with its key's first digits,
 * enough of them to tell most keys apart. The places that then tie are sorted among themselves. */
static void sort_places(const int64_t *keys, word step, uint64_t *places, uint64_t *spare, word n,
                        int place_bits) {
    const uint64_t sign = (uint64_t)1 << 63, place_mask = ((uint64_t)1 << place_bits) - 1;
    uint64_t least = -1, most = 0;
    for (word i = 0; i < n; i++) {
        const uint64_t key = spare[i] = keys[places[i] * step] ^ sign;
        least = MIN(least, key), most = MAX(most, key);
    }
    if (n <= FEW) return sort_by_insertion(spare, places, n);
    const int bits = bit_length(most - least), wanted = MIN(bits, bit_length(n) + SPARE_BITS);
    if (!bits) return;
    const int digits = MIN(CEIL_DIV(wanted, DIGIT_BITS), (64 - place_bits) / DIGIT_BITS);
    const int dropped = MAX(bits - digits * DIGIT_BITS, 0);
    for (word i = 0; i < n; i++) places[i] |= (spare[i] - least) >> dropped << place_bits;
    const uint64_t *sorted = sort_by_digits(places, spare, n, place_bits, digits);
    for (word i = 0, first = 0; i < n; i++) {
        const int ends = !dropped || i + 1 == n || (sorted[i] ^ sorted[i + 1]) > place_mask;
        places[i] = sorted[i] & place_mask;
        if (!ends) continue;
        if (i > first)
            sort_places(keys, step, places + first, spare + first, i + 1 - first, place_bits);
        first = i + 1;
    }
}

/* Candidates are collected until there are twice as many as are wanted. They are then sorted and
 * halved, and from there on only a key below the last of them can be a candidate. */
static void run_together(char **at, const word *steps, const word *across, word width, word count,
                         word size) {
    const int64_t *keys = (void *)at[0];
    uint64_t *spare = (void *)at[1], *places = (void *)at[2];
    const word step = steps[0], room = MIN(2 * size, count);
    word held = room, next = room;
    for (word i = 0; i < room; i++) places[i] = i;
    do {
        sort_places(keys, step, places, spare, held, bit_length(count));
        const int64_t limit = keys[places[size - 1] * step];
        for (held = size; next < count && held < room; next++)
            if (__builtin_expect(keys[next * step] < limit, 0)) places[held++] = next;
    } while (held > size);
}
