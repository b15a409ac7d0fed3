package main

// shellJob is a script of the kind that agents write. It runs in a folder with
// the files of [shellFiles], and leaves them as they were.
type shellJob struct{ name, script string }

func shellJobs() []shellJob {
	return []shellJob{
		{"Loop with arithmetic, 5,000 rounds", `
			sum=0
			for ((i = 1; i <= 5000; i++)); do
				if [ $((i % 3)) -eq 0 ]; then sum=$((sum + i * i)); fi
			done
			echo "$sum"`},
		{"Functions and strings, 1,000 paths", `
			describe() {
				local path=$1 base dir
				base=${path##*/} dir=${path%/*}
				case $base in
				*.go | *.ts) kind=code ;;
				*) kind=other ;;
				esac
				report+="${dir//\//.} ${base%.*} ${kind^^} ${#path}"$'\n'
			}
			for path in src/*/*/*; do describe "$path"; done
			printf %s "$report"`},
		{"`while read` into an array, 2,000 rows", `
			declare -A total
			head -n 2001 orders.csv | tail -n +2 | {
				while IFS=, read -r id region product count price; do
					before=${total[$region]:-0}
					total[$region]=$((before + count))
				done
				for region in "${!total[@]}"; do echo "$region ${total[$region]}"; done
			} | sort`},
		{"Small commands on each of 100 files", `
			for file in src/*/part0/*; do
				lines=$(wc -l < "$file")
				first=$(head -n 1 "$file" | cut -d ' ' -f 2 | tr a-z A-Z)
				echo "$(basename "$file") $lines $first"
			done`},
		{"`grep -r` for a word, 1,000 files, 4 MB", `grep -rn TODO src | sort -t: -k1,1 -k2,2n`},
		{"`grep -rE` for a pattern in a quarter of them", `grep -rniE 'func [a-z]+(cache|token)\(|retry.*timeout = [0-9]{3}' --include='*.ts' src | sort -t: -k1,1 -k2,2n`},
		{"`find` and `xargs wc`", `find src -type f -name '*.go' -not -path '*/part3/*' | sort | xargs wc -l | awk '{ print $1, $2 }'`},
		{"`sed` over a log, 20,000 lines", `sed -E -e '/ 404 /d' -e 's/^([0-9]+\.[0-9]+)\.[0-9]+\.[0-9]+/\1.x.x/' -e 's/api/v2/g' access.log`},
		{"`awk` sums by key, 20,000 rows", `
			awk -F, 'NR > 1 { n[$2]++; sum[$2] += $4 * $5 } END { for (k in n) printf "%s %d %.2f\n", k, n[k], sum[k] }' orders.csv | sort`},
		{"`jq` selects and groups 5,000 objects", `
			jq -c '[.[] | select(.active and .age > 30)] | group_by(.team) | map({team: .[0].team, size: length, ages: (map(.age) | add), tags: ([.[].tags[]] | unique | length)}) | sort_by(.team)' users.json
			jq -r '.[] | "\(.id) \(.name) \(.address.city)"' users.json`},
		{"`cut`, `sort` and `uniq -c` on the log", `cut -d ' ' -f 7 access.log | sort | uniq -c | sort -rn | head -n 20 | awk '{ print $1, $2 }'`},
		{"`sort` by two keys, 20,000 rows", `sort -t, -k3,3 -k5,5n orders.csv`},
		{"`diff -u`, 10,000 lines with 100 changes", `diff -u old.txt new.txt | tail -n +3`},
		{"Copy, edit and remove 100 files", `
			cp -r src/pkg0 work
			find work -type f | xargs sed -i 's/cache/store/g'
			cat work/*/* | grep -c store
			rm -r work`},
	}
}
