#compdef bfdedup

local -a verbs=(
    'filter:print and remember each line not seen before'
    'contains:print those already seen'
    'insert:remember URLs'
    'forget:make URLs new again'
    'create:make an empty filter'
    'info:show settings, items, error rate, memory and counts'
    'list:name the filters in this Redis'
    'drop:delete a filter'
    'export:copy a filter to a file'
    'import:copy a file in as a new filter'
)

_arguments -s -S \
    '(-r --redis -l --local)'{-r+,--redis=}'[the Redis to use]:address:' \
    '(-r --redis -l --local)'{-l+,--local=}'[keep the filter in a file]:filter:_files' \
    '(-k --key)'{-k+,--key=}'[the name of the filter in Redis]:name:' \
    '--capacity=[distinct URLs to expect]:count:' \
    '--error-rate=[most that a new URL may be taken for seen]:rate:' \
    '--window=[remember a URL this long]:time:' \
    '--normalize=-[compare URLs in a normal form]::rules:_values -s , rule default none syntax fragment query tracking scheme www slash' \
    '--scheme=[how URLs are hashed]:scheme:(blocked simplehash)' \
    '--bits=[the size of a simplehash bitmap, as an exponent]:exponent:' \
    '--seeds=[the seeds of simplehash]:list:' \
    '--no-create[fail if the filter does not exist]' \
    '*'{-i+,--input=}'[read URLs from a file]:file:_files' \
    '(--column --field)--json=[compare one JSON value]:path:' \
    '(--json --field)--column=[compare one CSV or TSV column]:name or number:' \
    '(--json --column)--field=[compare one blank-separated field]:number:' \
    '(-d --delimiter)'{-d+,--delimiter=}'[the separator of columns or fields]:character:' \
    '(-z --null)'{-z,--null}'[records end in NUL]' \
    '--raw[exact bytes, with no trimming or decoding]' \
    '--rejects=[append the records that are errors to a file]:file:_files' \
    '(-n --dry-run)'{-n,--dry-run}'[store nothing]' \
    '(-v --invert)'{-v,--invert}'[print the other lines]' \
    '--stats=[the form of the closing counts]:form:(text json none)' \
    '(-q --quiet)'{-q,--quiet}'[no counts or progress]' \
    '--timeout=[keep trying a lost server this long]:time:' \
    '--wait=[replicas that must acknowledge]:count:' \
    '--cacert=[the CA to trust]:file:_files' \
    '--cert=[the client certificate]:file:_files' \
    '--cert-key=[its key]:file:_files' \
    '--yes[confirm drop]' \
    '(- *)'{-h,--help}'[show the help]' \
    '(- *)'{-V,--version}'[show the version]' \
    '1: :{_describe command verbs; _files}' \
    '*:file or URL:_files'
