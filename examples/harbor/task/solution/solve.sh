#!/bin/bash
set -eu
awk -F, 'NR > 1 { total += $2 * $3 } END { print total }' orders.csv >"$TOTAL_FILE"
