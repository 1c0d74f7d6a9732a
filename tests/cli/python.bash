# What the files that run the scripts of tests/python share. TEST_PYTHON chooses the interpreter.

# shellcheck source=tests/cli/helpers.bash
source "$BATS_TEST_DIRNAME/helpers.bash"

use_python() {
    use_store
    export PYTHONPATH=$ROOT/src/python${PYTHONPATH:+:$PYTHONPATH} PYTHONDONTWRITEBYTECODE=1
    export TMPDIR=$SCRATCH
    if [[ $STORE == redis ]]; then cli config set save '3600 1'; fi # or each start warns
}

# script NAME [ARGUMENT...]
script() {
    "${TEST_PYTHON:-/usr/bin/python3}" "$ROOT/tests/python/$1.py" "${@:2}"
}
