#compdef bfdedup

local -a verbs=(
    'filter:print and remember each line not seen before'
    'contains:print those already seen'
    'explain:say seen, busy or new, and show what is compared'
    'insert:remember URLs'
    'forget:make URLs new again'
    'create:make an empty filter'
    'info:show settings, items, false-positive rate and memory'
    'list:name the filters in this Redis'
    'drop:delete a filter'
    'export:copy a filter to a file'
    'import:copy a file in as a new filter'
    'merge:remember all that other filters have seen'
    'check:verify the whole filter'
)

local -a rules=(default none syntax fragment query tracking scheme www slash host bare escapes session values case index ids site)

_arguments -s -S \
    '(-r --redis -l --local --temp)'{-r+,--redis=}'[the Redis to use]:address:' \
    '(-r --redis -l --local --temp)'{-l+,--local=}'[keep the filter in a file]:filter:_files' \
    '(-r --redis -l --local --no-create)--temp[keep the filter only until the run ends]' \
    '(-k --key)'{-k+,--key=}'[the name of the filter in Redis]:name:' \
    '--capacity=[distinct URLs to expect]:count:' \
    '--error-rate=[the false-positive rate]:rate:' \
    '--window=[remember a URL this long]:time:' \
    '--normalize=-[compare URLs in a normal form]::rules:_values -s , rule $rules' \
    '*--ignore-param=[leave a query parameter out]:name:' \
    '--scheme=[how URLs are hashed]:scheme:(blocked simplehash)' \
    '--bits=[the size of a simplehash bitmap, as an exponent]:exponent:' \
    '--seeds=[the seeds of simplehash]:list:' \
    '--no-create[fail if the filter does not exist]' \
    '*'{-i+,--input=}'[read URLs from a file]:file:_files' \
    '(--column --field --sitemap)*--json=[compare a JSON value]:path:' \
    '(--json --field --sitemap)*--column=[compare a CSV or TSV column]:name or number:' \
    '(--json --column --sitemap)*--field=[compare a blank-separated field]:number:' \
    '(--json --column --field)--sitemap=-[read a sitemap or a feed]::choices:_sequence compadd - lastmod id enclosure' \
    '(-d --delimiter)'{-d+,--delimiter=}'[the separator of columns or fields]:character:' \
    '(-z --null)'{-z,--null}'[records end in NUL]' \
    '--raw[exact bytes, with no trimming or decoding]' \
    '--rejects=[append the records that are errors to a file]:file:_files' \
    '*--sites=[handle only these sites]:names or @file:' \
    '*--skip-sites=[handle all but these sites]:names or @file:' \
    '--part=[handle only the sites in part K of N]:K/N:' \
    '--site-jobs=[run at most this many commands at once for one site]:count:' \
    '--site-delay=[start commands for one site at least this far apart]:time:' \
    '(- *)--exec[run a command on each new URL]:*::command:_normal' \
    '(-j --jobs)'{-j+,--jobs=}'[run this many commands at once]:count:' \
    '--delay=[start commands at least this far apart]:time:' \
    '(- *)--pipe[feed the new lines to a command]:*::command:_normal' \
    '(-o --only-url)'{-o,--only-url}'[print only the URL of each record]' \
    '(-m --max-count)'{-m+,--max-count=}'[stop after this many new lines]:count:' \
    '--coprocess[answer requests from a program]' \
    '(-n --dry-run)'{-n,--dry-run}'[store nothing]' \
    '(-v --invert)'{-v,--invert}'[print the other lines]' \
    '--memory=[the most memory to use]:size:(256M 1G 2G 4G)' \
    '--stats=[the form of the closing counts]:form:(text json none)' \
    '--stats-file=[write the closing counts to a file]:file:_files' \
    '(-q --quiet)'{-q,--quiet}'[no counts or progress]' \
    '--timeout=[keep trying a lost server this long]:time:' \
    '--wait=[replicas that must acknowledge]:count:' \
    '--cacert=[the CA to trust]:file:_files' \
    '--cert=[the client certificate]:file:_files' \
    '--cert-key=[its key]:file:_files' \
    '--insecure[do not check the certificate of the server]' \
    '--yes[confirm drop]' \
    '--repair[discard the bad parts that check finds]' \
    '(- *)'{-h,--help}'[show the help]' \
    '(- *)'{-V,--version}'[show the version]' \
    '1: :{_describe command verbs; _files}' \
    '*:file or URL:_files'
