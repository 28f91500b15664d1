#include <stdint.h>

static uint32_t step_for(double hertz, double rate) {
    double turns = hertz / rate;
    return (uint32_t)(turns * 4294967296.0);
}

int render(double carrier, double depth, int frames) {
    uint32_t phase = 0;
    int level = 0;
    for (int i = 0; i < frames; i++) {
        double wobble = (i % 8 - 4) * 0.25;
        double hertz = carrier + depth * wobble;
        phase += step_for(hertz, 8000.0);
        level += (int)(phase >> 24) - 128;
    }
    return level;
}
