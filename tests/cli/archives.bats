#!/usr/bin/env bats
# Compressed files and archives, as the usual programs make them. The store plays no part.
# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

setup() {
    enter_scratch
    mkdir lists
    printf a >lists/first
    printf '\xff\xfeb\0' >lists/é
    urls 20000 >many
}

# Every record is printed, since none is ever stored.
records() {
    bfdedup contains --invert --local "$BATS_FILE_TMPDIR/empty.bf" "$@"
}

setup_file() {
    bfdedup --local "$BATS_FILE_TMPDIR/empty.bf" --quiet </dev/null
}

@test "xz, bzip2 and lz4 give their lines, in several streams or none" {
    records < <(lz4 -lc many) | cmp - many
    for packer in 'xz -0' bzip2 lz4; do
        $packer <many >packed
        records -i packed | cmp - many
        cat packed packed | records | cmp - <(cat many many)
        expect 1 '' records < <($packer </dev/null)
    done
}

@test "each member of an archive is a file of its own" {
    ln -s first lists/link
    printf '\0\5\26\7' | tee lists/._first >lists/.DS_Store
    gzip <<<c >lists/packed.gz
    local members=(lists/{first,._first,.DS_Store,é,packed.gz})
    for format in ustar gnu posix; do
        expect 0 "$(joined a b c)" records < <(tar -cz --format=$format --no-recursion lists lists/link "${members[@]}")
    done
    for method in store deflate bzip2; do
        zip -q -Z $method $method.zip lists "${members[@]}"
        expect 0 "$(joined a b c)" records -i $method.zip
    done
    expect 0 "$(joined a b c a b c)" records < <(cat store.zip deflate.zip)
    expect 0 "$(joined a b)" records < <(tar -c lists/first && tar -c lists/é)
    zip -q - many | records | cmp - many
}

@test "a tar without its magic is an error, and a split zip of one part has all its lines" {
    expect 3 '' records < <(tar -cz --format=v7 lists/first)
    has "$errors" "NUL byte"
    zip -q -s 10m split.zip many
    records -i split.zip | cmp - many
    expect 3 '' records < <(tar -c many | head -c 300)
    has "$errors" "cut off"
    expect 3 '' records < <(xz --format=lzma <<<a)
    has "$errors" "an lzma file"
}

@test "archives nest, and an error names the member and spares the rest" {
    printf 'n,url\n1,a\n2\n' >one.csv
    printf 'N,URL\n3,b\n' | xz >two.csv.xz
    echo %PDF-1.4 >é.pdf
    echo x >other.csv
    zip -q inner.zip one.csv é.pdf other.csv two.csv.xz
    tar -cjf all.tar.bz2 inner.zip
    expect 3 $'n,url\n1,a\n3,b' records --column url -i all.tar.bz2
    has "$errors" "all.tar.bz2(inner.zip)(one.csv):3: " "(é.pdf): it is a PDF" '(other.csv): no column'
}

@test "a cut-off file gives whole lines and one error" {
    for packer in 'xz -0 -c' 'bzip2 -1 -c' 'lz4 -B4 -c' 'tar -c' 'tar -cz' 'zip -q -'; do
        $packer many >packed
        head -c $(($(stat -c %s packed) / 2)) packed >half
        run -3 --separate-stderr records -i half
        within "${#lines[@]}" 1000 19000
        equal "$output" "$(head -"${#lines[@]}" many)"
        equal "$(records -i half 2>&1 >/dev/null | sed 's/.* data //')" "is cut off"
        head -c 20 packed >start
        [[ $packer == 'tar -c' ]] || expect 3 '' records -i start
    done
}

@test "what cannot be read is refused with its cause" {
    expect 3 a records < <(bzip2 <<<a && echo b)
    has "$errors" "other data follows"

    zip -q -P secret locked.zip many
    zip -q locked.zip lists/first
    expect 3 a records -i locked.zip
    has "$errors" "locked.zip(many): " Passphrase

    touch '[Content_Types].xml'
    zip -q -nw book.xlsx '[Content_Types].xml' many
    expect 3 '' records -i book.xlsx
    has "$errors" "Office document" CSV

    expect 3 '' records < <(xz <<<a && xz --lzma2=preset=0,dict=192MiB <<<b)
    has "$errors" "more than 128 MiB" "xz -dc"

    expect 3 '' bfdedup --local other.bf "$BATS_FILE_TMPDIR/empty.bf"
    has "$errors" "it is a bfdedup filter"
}

@test "a signal ends a run that waits inside an archive" {
    start_live bfdedup --local seen.bf
    tar -c lists/first many | head -c 2048 >&7 || true
    until_true grep -qx a out
    kill "$PID"
    ends_with 143
}

@test "libarchive is loaded only when it is needed" {
    LD_DEBUG=files records < <(gzip <<<a) >out 2>plain
    LD_DEBUG=files records < <(xz <<<a) >out 2>packed
    equal "$(grep -l libarchive plain packed)" packed
}

@test "without libarchive its files are errors that name it, and the others are read" {
    mkdir lib
    touch lib/libarchive.so.13
    xz <<<a >a.xz
    gzip <<<b >b.gz
    LD_LIBRARY_PATH=$PWD/lib expect 3 b bfdedup --temp a.xz b.gz
    has "$errors" a.xz: "need libarchive"
}
