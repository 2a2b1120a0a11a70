/** What `--help` prints. */
export const HELP = `Usage: greatwait-receiver send <url> [options]
       greatwait-receiver check <url> [options]

send   Sends one signed callback, and prints the status and what Greatwait would
       do next. On a 202 from a loopback receiver, waits for the completion report.
check  Tests a receiver, written in any language, against the protocol's steps.
       Valid probes really run the handler, so do not aim it at production.
       It goes by status alone: statuses can't show how often the handler ran.

Options
  --data <json|@file|->  The callback's data, up to 65,536 bytes; - reads standard
                         input. For check, an object that the handler accepts.
                         Default {}
  --method <POST|PUT>    Default POST
  --timeout <seconds>    The longest wait for each answer. Default 30
  --json                 Print the result as one line of JSON
  -h, --help             Print this help
  -v, --version          Print the version

Options of send
  --occurrence-id <id>   Default: a new one. Repeat an id to send a retry
  --redelivery           Send as a redelivery, which a receiver runs again
  --attempt <number>     Default 1, or 2 with --redelivery. Raise it for each
                         further redelivery: a repeated number does not run
  --deadline <seconds>   The time allowed for the completion report. Default 60

The key comes from GREATWAIT_ENDPOINT_KEY_ID and GREATWAIT_ENDPOINT_SECRET.
Only <url> is contacted, and no redirect is followed.

Exit status: 0 success, 1 the receiver failed, 2 wrong usage or an unreachable URL.`;
