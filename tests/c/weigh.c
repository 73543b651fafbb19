/* Stands for an existing C library. Its floats are in registers or not, as the ABI says. */

#include <stddef.h>
#include <stdint.h>

double weigh(float gain, const float *samples, int64_t bias, size_t count, double scale) {
    float sum = 0;
    for (size_t index = 0; index < count; index++) {
        sum += samples[index];
    }
    return (double)(gain * sum) * scale + (double)bias;
}
