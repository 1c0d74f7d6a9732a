VERSION := 1.0.0

PREFIX ?= /usr/local
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
BUILD ?= .build/release
PROGRAM ?= bfdedup

# Expanded only inside recipes: pkg-config finds nothing until `deps` has run.
LIBRARIES := hiredis libbsd zlib libzstd openssl
library_flags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) $1))

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes
REQUIRED_CFLAGS = -std=gnu11 -pthread -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 \
	-DBFDEDUP_VERSION='"$(VERSION)"' -Isrc $(call library_flags,--cflags $(LIBRARIES))
REQUIRED_LIBS = -pthread -Wl,--as-needed $(call library_flags,--libs $(LIBRARIES)) -lm

SOURCES := $(wildcard src/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)

all: $(PROGRAM)

$(PROGRAM): $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(REQUIRED_LIBS) $(LDLIBS)

$(BUILD)/src/%.o: src/%.c Makefile
	@mkdir -p $(@D)
	$(CC) $(REQUIRED_CFLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

clean:
	rm -rf .build bfdedup

.PHONY: all clean
-include $(OBJECTS:.o=.d)
