// All times and durations are microseconds in an int64_t.
#pragma once

#include <stdint.h>

#define MILLISECOND ((int64_t)1000)
#define SECOND ((int64_t)1000000)

// Never steps back, and keeps counting while the machine is suspended, as a server's clock does.
int64_t clock_steady(void);

// Since 1970.
int64_t clock_wall(void);

// A signal ends the pause early.
void clock_pause(int64_t duration);
