#include <stdio.h>
#include <wchar.h>

struct tally { int digits, marks, others; };

static int digit_of(wchar_t c) {
    if (c >= L'0' && c <= L'9')
        return c - L'0';
    return -1;
}

static void count(const wchar_t *text, struct tally *tally) {
    for (; *text; text++) {
        if (digit_of(*text) >= 0)
            tally->digits++;
        else if (*text - L'A' < 0)
            tally->marks++;
        else
            tally->others++;
    }
}

int main(void) {
    static const wchar_t *lines[] = {L"Order 66", L"total: 12.50", L"done!"};
    struct tally tally = {0, 0, 0};
    double share = 0;
    for (int i = 0; i < 3; i++) {
        count(lines[i], &tally);
        share = share * 0.7 + wcslen(lines[i]) * 0.3;
    }
    printf("mean length %.2f\n", share);
    printf("%d digits, %d marks, %d others\n", tally.digits, tally.marks, tally.others);
    return 0;
}
