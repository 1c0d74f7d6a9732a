VERSION := 3.0.0

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
ZSHDIR ?= $(DATADIR)/zsh/site-functions
PYTHON ?= python3
PYTHONDIR ?= $(shell $(PYTHON) .packaging/site_dir.py "$(PREFIX)" 2>/dev/null || \
	echo "$(PREFIX)/lib/python3/dist-packages")

PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
BUILD ?= .build/release
PROGRAM ?= bfdedup

# Expanded only inside recipes: pkg-config finds nothing until `deps` has run.
LIBRARIES := hiredis libbsd zlib libzstd openssl
LOADED_LIBRARIES := libarchive # with dlopen, so that only a run that needs one pays for it
TEST_LIBRARIES := cmocka json-c liburiparser
library_cflags = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $1))
library_libs = $(shell $(PKG_CONFIG) --libs $1)

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes $(WERROR)
# A table of cases leaves out what is zero.
TEST_WARNINGS := $(WARNINGS) -Wno-missing-field-initializers
REQUIRED_CFLAGS = -std=gnu11 -pthread -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 \
	-DBFDEDUP_VERSION='"$(VERSION)"' -Isrc $(call library_cflags,$(LIBRARIES) $(LOADED_LIBRARIES))
REQUIRED_LIBS = -pthread -Wl,--as-needed $(call library_libs,$(LIBRARIES)) -lm -ldl
TEST_CFLAGS = $(REQUIRED_CFLAGS) -Itests $(call library_cflags,$(TEST_LIBRARIES))
SANITIZERS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

SOURCES := $(wildcard src/*/*.c src/*/*/*.c)
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
ARCHIVE := $(BUILD)/libbfdedup.a
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*.c))
TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/fuzz/*.c))
C_FILES := $(wildcard src/*/*.[ch] src/*/*/*.[ch] tests/*/*.[ch])
SCRIPTS := .ci/run $(wildcard .ci/*.sh .packaging/*.sh tests/*.sh tests/*/*.sh tests/*/*.bash \
	tests/*/*.bats src/cli/completions/*.bash)
PYTHON_PACKAGE := $(wildcard src/python/bfdedup/*.py) src/python/bfdedup/py.typed
PYTHON_FILES := $(wildcard src/python/*.py src/python/*/*.py .packaging/*.py tests/*/*.py)
MANUALS := bfdedup.1 $(wildcard man/*.[57])
WITH_BUILD = BFDEDUP=$(abspath $(PROGRAM)) BUILD=$(abspath $(BUILD))

# With `make -j deps test`, nothing is compiled before the packages are there.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

all: $(PROGRAM)

deps:
	@.packaging/install-deps.sh $(filter-out deps,$(MAKECMDGOALS))

$(PROGRAM): $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(REQUIRED_LIBS) $(LDLIBS)

$(BUILD)/src/%.o: src/%.c Makefile | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@echo "$(CC) $<"
	@$(CC) $(REQUIRED_CFLAGS) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(ARCHIVE): $(filter-out %/main.o,$(OBJECTS))
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/tests/%: tests/%.c $(ARCHIVE)
	@mkdir -p $(@D)
	@echo "$(CC) $<"
	@$(CC) $(TEST_CFLAGS) $(TEST_WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -MMD -MP -o $@ $< $(ARCHIVE) \
		$(REQUIRED_LIBS) $(call library_libs,$(TEST_LIBRARIES)) $(LDLIBS)

demo: $(PROGRAM)
	@$(WITH_BUILD) tests/demo.sh

test: $(PROGRAM) $(UNIT_TESTS) $(TOOLS)
	@$(WITH_BUILD) tests/run.sh $(ONLY)

test-scrapy: $(PROGRAM) $(TOOLS)
	@$(WITH_BUILD) tests/run.sh scrapy

test-all: | $(AFTER_DEPS)
	@$(if $(ONLY),$(MAKE) --no-print-directory test SLOW=1,.ci/all.sh)

test-sanitized: | $(AFTER_DEPS)
	@IS_SANITIZED=1 $(MAKE) --no-print-directory BUILD=.build/sanitized \
		PROGRAM=.build/sanitized/bfdedup CFLAGS='$(SANITIZERS)' test

# Clang's pointer check objects to NULL + 0, which is the end of an empty array.
fuzz: | $(AFTER_DEPS)
	@$(MAKE) --no-print-directory BUILD=.build/fuzz CC=clang LDFLAGS=-fsanitize=fuzzer \
		CFLAGS='$(SANITIZERS) -fsanitize=fuzzer-no-link -fno-sanitize=pointer-overflow' \
		TEST_WARNINGS=-Wall run-fuzzers

run-fuzzers: $(FUZZERS)
	@tests/fuzz/run.sh $^

soak bench: $(PROGRAM) $(TOOLS)
	@$(WITH_BUILD) tests/$@/run.sh

lint: lint-scripts lint-text lint-warnings $(addprefix tidy/,$(filter %.c,$(C_FILES)))

lint-scripts: | $(AFTER_DEPS)
	shellcheck --external-sources $(SCRIPTS)
	.ci/lint-assertions.sh $(filter %.bats,$(SCRIPTS))
	flake8 --max-line-length 100 $(PYTHON_FILES)
	mypy --config-file src/python/pyproject.toml $(filter-out tests/%,$(PYTHON_FILES))

lint-text: | $(AFTER_DEPS)
	@clang-format --dry-run --Werror $(C_FILES)
	mandoc -T lint -W warning $(MANUALS)

lint-warnings: | $(AFTER_DEPS)
	@$(MAKE) --no-print-directory BUILD=.build/strict PROGRAM=.build/strict/bfdedup WERROR=-Werror

check-musl: | $(AFTER_DEPS)
	@.ci/musl.sh $(REQUIRED_CFLAGS) $(SOURCES)

# How far the analyzer follows each function's paths. CI asks for less, to stay quick.
TIDY_NODES ?= 225000

tidy/%: | $(AFTER_DEPS)
	@clang-tidy --quiet $* -- $(TEST_CFLAGS) -fno-caret-diagnostics \
		-Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

BASH_COMPLETION = $(DATADIR)/bash-completion/completions/bfdedup
PACKAGE_DIR = $(DESTDIR)$(PYTHONDIR)/bfdedup

install: $(PROGRAM)
	install -Dm755 $(PROGRAM) "$(DESTDIR)$(BINDIR)/bfdedup"
	for page in $(MANUALS); do \
		install -Dm644 -t "$(DESTDIR)$(MANDIR)/man$${page##*.}" $$page || exit; done
	install -Dm644 src/cli/completions/bfdedup.bash "$(DESTDIR)$(BASH_COMPLETION)"
	install -Dm644 src/cli/completions/bfdedup.zsh "$(DESTDIR)$(ZSHDIR)/_bfdedup"
	install -Dm644 -t "$(PACKAGE_DIR)" $(PYTHON_PACKAGE)
	ln -sf "$(BINDIR)/bfdedup" "$(PACKAGE_DIR)/bfdedup"

uninstall:
	rm -f "$(PACKAGE_DIR)"/__pycache__/*.pyc
	for file in $(notdir $(PYTHON_PACKAGE)) bfdedup; do rm -f "$(PACKAGE_DIR)/$$file"; done
	for folder in "$(PACKAGE_DIR)/__pycache__" "$(PACKAGE_DIR)"; do \
		[ ! -d "$$folder" ] || rmdir "$$folder"; done
	rm -f "$(DESTDIR)$(BINDIR)/bfdedup" "$(DESTDIR)$(BASH_COMPLETION)" "$(DESTDIR)$(ZSHDIR)/_bfdedup"
	for page in $(notdir $(MANUALS)); do \
		rm -f "$(DESTDIR)$(MANDIR)/man$${page##*.}/$$page"; done

dist:
	@mkdir -p .build
	tar -czf .build/bfdedup-$(VERSION).tar.gz --owner=0 --group=0 --sort=name --exclude=__pycache__ \
		--transform 's,^,bfdedup-$(VERSION)/,' Makefile README bfdedup.1 src man tests \
		.packaging .ci .clang-format .clang-tidy .gitignore

deb: | $(AFTER_DEPS)
	@MAKE='$(MAKE)' .packaging/build-deb.sh $(VERSION)

# Where dpkg can supply the libraries' licence notices, they are linked in.
WHEEL_DIR ?= .build
IS_WHEEL_STATIC = $(shell command -v dpkg-query)
STATIC_LIBS = $(filter-out -ldl -lm -lpthread -pthread,$(call library_libs,--static $(LIBRARIES)))
STATIC_LINK = -pthread -Wl,-Bstatic $(STATIC_LIBS) -Wl,-Bdynamic -lm -ldl

$(BUILD)/wheel/bfdedup: $(OBJECTS)
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) $(LDFLAGS) -s -o $@ $^ $(if $(IS_WHEEL_STATIC),$(STATIC_LINK),$(REQUIRED_LIBS))

wheel: $(BUILD)/wheel/bfdedup
	@$(PYTHON) .packaging/build_wheel.py "$(WHEEL_DIR)" $(VERSION) $< \
		$(if $(IS_WHEEL_STATIC),$(STATIC_LIBS:-l%=%) xxhash)

clean:
	rm -rf .build bfdedup

.PHONY: all deps demo test test-scrapy test-all test-sanitized fuzz run-fuzzers soak bench lint \
	lint-scripts lint-text lint-warnings check-musl install uninstall dist deb wheel clean
.DELETE_ON_ERROR:

-include $(OBJECTS:.o=.d) $(addsuffix .d,$(UNIT_TESTS) $(TOOLS) $(FUZZERS))
