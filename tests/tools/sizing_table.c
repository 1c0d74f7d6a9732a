// Prints the rows of the sizing table in man/bfdedup-guide.7.
#include "base/units.h"
#include "bloom/sizing.h"

#include <stdio.h>

int main(void) {
    static const char *const capacities[] = {"1M", "10M", "100M", "1G", "10G"};
    static const double rates[] = {1e-3, 1e-6, 1e-9};
    printf("%-8s", "URLs");
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        printf("  %9.0e shards", rates[i]);
    }
    for (size_t row = 0; row < COUNT_OF(capacities); row++) {
        printf("\n%-8s", capacities[row]);
        for (size_t i = 0; i < COUNT_OF(rates); i++) {
            struct settings settings = {.error_rate = rates[i]};
            count_parse(capacities[row], &settings.capacity);
            settings.shard_count = sizing_shard_count(settings.capacity, rates[i]);
            printf("  %9s %6u", size_text(sizing_full_size(&settings)).text, settings.shard_count);
        }
    }
    putchar('\n');
    return 0;
}
