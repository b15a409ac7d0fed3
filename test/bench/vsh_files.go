package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// inventor makes up text, the same in every run.
type inventor struct {
	*rand.Rand
	words []string
}

// shellFiles returns what the shell's jobs work on.
func shellFiles() map[string]string {
	in := inventor{rand.New(rand.NewPCG(1, 2)), strings.Fields(
		`account batch buffer cache client config cursor event field filter handler header index item layer limit
		message node option packet parser query queue record request result retry route schema server session
		stream table task timeout token user value window worker`)}
	files := map[string]string{
		"access.log": lines(20_000, in.request),
		"orders.csv": "id,region,product,count,price\n" + lines(20_000, in.order),
		"users.json": "[\n" + strings.TrimSuffix(lines(5000, in.user), ",\n") + "\n]\n",
	}
	for i := range 1000 {
		name := fmt.Sprintf("src/pkg%d/part%d/%s%d.%s", i/100, i/10%10, in.word(), i, in.pick("go", "go", "ts", "md"))
		files[name] = "package " + in.word() + "\n" + lines(50+in.IntN(100), in.code)
	}
	var before, after strings.Builder
	for i := range 10_000 {
		line := fmt.Sprintf("%s %s %d\n", in.word(), in.word(), i)
		if before.WriteString(line); i%100 == in.IntN(100) {
			line = in.pick("", "changed "+line, line+"added "+line)
		}
		after.WriteString(line)
	}
	files["old.txt"], files["new.txt"] = before.String(), after.String()
	return files
}

func lines(n int, line func(i int) string) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(line(i) + "\n")
	}
	return text.String()
}

func (in inventor) pick(choices ...string) string { return choices[in.IntN(len(choices))] }

func (in inventor) word() string { return in.pick(in.words...) }

func (in inventor) code(int) string {
	switch n := in.IntN(100); {
	case n == 0:
		return fmt.Sprintf("\t// TODO: check the %s before the %s", in.word(), in.word())
	case n < 10:
		name := in.word()
		return fmt.Sprintf("func %s%s(%s string) error {", in.word(), strings.ToUpper(name[:1])+name[1:], in.word())
	case n < 40:
		return fmt.Sprintf("\t%s.%s = %d", in.word(), in.word(), in.IntN(2000))
	}
	return fmt.Sprintf("\t%s, err := %s.%s(ctx, %s, %q)", in.word(), in.word(), in.word(), in.word(), in.word())
}

func (in inventor) request(i int) string {
	return fmt.Sprintf(`10.%d.%d.%d - - [12/Mar/2025:%02d:%02d:%02d +0000] "%s /api/%s/%d HTTP/1.1" %s %d`,
		in.IntN(4), in.IntN(256), in.IntN(256), i/3600, i/60%60, i%60, in.pick("GET", "GET", "GET", "POST"),
		in.word(), in.IntN(50), in.pick("200", "200", "200", "200", "304", "404", "500"), in.IntN(50_000))
}

func (in inventor) order(i int) string {
	return fmt.Sprintf("%d,%s,%s,%d,%d.%02d", i+1, in.pick("north", "south", "east", "west", "centre"), in.word(), 1+in.IntN(20), in.IntN(500), in.IntN(100))
}

func (in inventor) user(i int) string {
	return fmt.Sprintf(`  {"id": %d, "name": "%s %s", "age": %d, "active": %t, "team": %q, "tags": [%q, %q], "address": {"city": %q, "zip": "%05d"}},`,
		i+1, in.word(), in.word(), 18+in.IntN(50), in.IntN(4) > 0, in.word(), in.word(), in.word(), in.word(), in.IntN(100_000))
}
