package textcmd_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/textcmd"
)

// jumble returns seeded lines of up to five words, each followed by one of gaps.
func jumble(seed uint64, lines int, gaps []string, words ...string) string {
	random := rand.New(rand.NewPCG(seed, 0))
	var text strings.Builder
	for range lines {
		for range random.IntN(6) {
			text.WriteString(words[random.IntN(len(words))] + gaps[random.IntN(len(gaps))])
		}
		text.WriteByte('\n')
	}
	return text.String()
}

func numbers(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintln(&text, i+1)
	}
	return text.String()
}

// compare runs each line of script with ours and with the real tool. The files are those that the line names.
func compare(t *testing.T, files map[string]string, script string) {
	t.Helper()
	var cases []cmdtest.Case
	for line := range strings.Lines(strings.TrimSpace(script)) {
		for part := range strings.SplitSeq(strings.TrimSpace(line), " ; ") {
			c := cmdtest.Case{Args: cmdtest.Split(part), Stdin: files["-"], Files: map[string]string{"dir/": ""}}
			for name, content := range files {
				if name != "-" && strings.Contains(part, name) {
					c.Files[name] = content
				}
			}
			cases = append(cases, c)
		}
	}
	cmdtest.Compare(t, textcmd.Commands(), cases)
}

func TestHeadTailAndWc(t *testing.T) {
	compare(t, map[string]string{
		"-": numbers(15), "short": "a\nb\n\nc", "empty": "", "big": numbers(30000), "nul": "a\x00b\nc\x00d",
		"odd":  "héllo wörld\n日本語\tx\u00a0y \x01 \xff z\xff\xc3\n\u2003e\u0301 \u0085\r\n\xe6\x97",
		"wide": strings.Repeat("日本 é", 3000), "list": "list\x00dir\x00",
	}, `
		head ; head -3 ; head -n 0 ; head -n -3 ; head -n -1 short ; head -n -0 short ; head -c 5 ; head -c -5 ; head -c1K big ; head -5c
		head -n2 short empty - ; head -q short big ; head -v empty ; head missing short ; head dir ; head -n x ; head -z -n 1 nul
		head -n 20000 big ; head -n -29990 big ; head -c -100000 big ; head -n +2 ; head --lines=2 ; head -2 -v ; head -c 2kB big
		tail ; tail -3 ; tail +13 ; tail -n +0 ; tail -n +3 short ; tail -n 1 short ; tail -n 0 ; tail -c 4 ; tail -c +30 ; tail -n -2 short empty
		tail big ; tail -n 20000 big ; tail -n 40000 big ; tail -c 70000 big ; tail -n +29990 big ; tail -z -n1 nul ; tail missing ; tail -f ; tail -n 99 short
		wc ; wc -l ; wc -lw ; wc short ; wc -c big ; wc -l big short ; wc - short ; wc empty ; wc missing short ; wc dir short ; wc -l missing
		wc -lwmcL odd ; wc -mwL wide ; wc -w odd ; wc -c - ; wc --files0-from=list ; wc -L short big`)
}

func TestSort(t *testing.T) {
	blanks, commas := []string{" ", " ", "  ", "\t", ""}, []string{",", ",", ", ", ",,", ""}
	words := strings.Fields("a A b B ab aB abcdefgh abcdefghi 1 2 10 -1 -0 007 1.5 1.50 .5 -.5 é _x Jan feb DEC \x01 \x00 a-b 3K 2M")
	compare(t, map[string]string{
		"-": "b\na\nb\nc", "words": jumble(1, 400, blanks, words...), "csv": jumble(2, 400, commas, words...), "up": "a\nb\nb\nd\n", "other": "c\nb\ne",
		"floats":   jumble(3, 200, []string{" "}, strings.Fields("1e3 1e-3 -1e3 inf -inf x 0x10 +5 5 .e 1e 1e+ 0 -0 2.5E2 0x1p3 - . 1_0")...),
		"sizes":    jumble(4, 200, []string{" "}, strings.Fields("1K 1k 2M 1.5G 0K -3K -1M 999 1024 5T -7 K 1.K 12B 1E")...),
		"versions": jumble(5, 900, []string{"", ".", "-", ""}, strings.Fields("1 2 10 01 0 a b rc ~ . tar gz A _")...),
		"long":     strings.Repeat("9", 200) + "\n" + strings.Repeat("1", 201) + "\n-" + strings.Repeat("1", 130) + "\n-5\n" + strings.Repeat("8", 126) + "\n",
	}, `
		sort ; sort words ; sort -r words ; sort -u words ; sort -ru words - ; sort -n words ; sort -rn words ; sort -nu words ; sort -ns words ; sort -rns words
		sort -f words ; sort -fu words ; sort -b words ; sort -d words ; sort -i words ; sort -df words ; sort -M words ; sort -z words ; sort -n long
		sort -k2 words ; sort -k2,2 words ; sort -k2b,2 words ; sort -b -k2.2,3.1 words ; sort -k2.2b,3.2b words ; sort -k3,3nr -k1,1 words ; sort -r -k2,2n words
		sort -k2,1 words ; sort -u -k1.2,1.3 words ; sort -s -k9 words ; sort -rf -k2,2 -k1,1M words ; sort -k2,3.0 words
		sort -t, -k2 csv ; sort -t, -k2,2n -k3,3r csv ; sort -t, -k2.2,2.4 -s csv ; sort -t, -bu -k3,3 csv ; sort -t '\0' -k2 words
		sort -g floats ; sort -gru floats ; sort -h sizes ; sort -hr -k2 sizes ; sort -V versions ; sort -Vu versions ; sort -t- -k2,2Vr versions ; sort --sort=numeric words
		sort -c ; sort -C ; sort -c up ; sort -cu up ; sort -cn up ; sort -cr up ; sort --check=quiet other ; sort -m up other - ; sort -mu up up ; sort -o other other
		sort missing ; sort dir ; sort -k0 ; sort -k1x ; sort -nh ; sort -t ab ; sort -k1.0 ; sort -S 1M --parallel=2`)
}

func TestCutUniqAndTr(t *testing.T) {
	compare(t, map[string]string{
		"-": "Hello,  World! 123\n\taab\\bcc-]é\x00\n\nlast", "csv": "a,b,c,d\nplain\n,\n,x,,y\n\nq,r", "tabs": "a\tb\tc\n",
		"runs": jumble(6, 300, []string{" "}, "a", "A") + "x 1\ny 1\nz 2",
	}, `
		cut -f2 tabs ; cut -d, -f2 csv ; cut -d, -f3,1 csv ; cut -d, -f2- -s csv ; cut -d, -f-2,4 csv ; cut -d, --complement -f2 csv ; cut -d, -f9 csv
		cut -d, -f1,2-3 --output-delimiter=:: csv ; cut -c2-4 ; cut -b1,3,2-5,7- --output-delimiter=: ; cut -c1-2,3-4 --output-delimiter=: ; cut -c2 --complement
		cut -c1- --complement ; cut -d, -f1- --complement csv ; cut -z -c1 ; cut -d '' -f2 ; cut ; cut -f0 ; cut -f3-1 ; cut -fx ; cut -f- ; cut -d ab -f1 ; cut -c1 -d, ; cut -c1 missing csv
		uniq runs ; uniq -c runs ; uniq -d runs ; uniq -u runs ; uniq -du runs ; uniq -D runs ; uniq -Di runs ; uniq -ci runs ; uniq -f1 runs ; uniq -c -s2 -w1 runs ; uniq -1 runs
		uniq --all-repeated=separate runs ; uniq --all-repeated=prepend runs ; uniq --group runs ; uniq --group=both runs ; uniq --group=append runs ; uniq -Du runs
		uniq runs out ; uniq missing ; uniq -z ; uniq -cD ; uniq -f x ; uniq a b c
		tr a-z A-Z ; tr [:lower:] [:upper:] ; tr [a-z] [A-Z] ; tr -d [:space:] ; tr -cd '[:alnum:]\n' ; tr -s ' abc' ; tr -cs A-Za-z '\n' ; tr -ds a b ; tr a-e xy ; tr -t a-e xy
		tr a-f 'x[y*]z' ; tr a-f '[x*2]y[z*010]' ; tr '\\\0' '/\101' ; tr -d 'a\-c' ; tr -d -- -a ; tr a- xy ; tr -d [=a=] ; tr é e ; tr aa xy ; tr -c a '[x*]' ; tr -d [:punct:][:digit:]
		tr '[]' '()' ; tr -d '[:]' ; tr ' ' - ; tr '\400' xy ; tr ; tr a ; tr -d a b ; tr z-a x ; tr a '' ; tr [:foo:] x ; tr a [:digit:] ; tr '' x ; tr -s [:space:] '\n' ; tr '[a*3]b' wxyz`)
}

func TestRearranging(t *testing.T) {
	compare(t, map[string]string{
		"-": "1\n2\n3\n4\n5", "abc": "a\nbé日\n\nc\n", "empty": "", "parts": "x\n\\:\\:\\:\nhead\n\\:\\:\nbody\n\n\n\nmore\n\\:\nfoot\n",
		"left": "a 1\nb 2 x\nb 3\n  d  4 \nf\n", "right": "a p\nb q\nb r\nc s\nf t u\ng\n", "mess": "c 1\na 2\nb 3\n", "upper": "A y\nB z\n",
		"one": "id,n\n1,a\n2,\n3,c\n", "two": "k,id\nx,1\ny,3\n,4\n",
	}, `
		tac ; tac abc empty - ; tac -b abc ; tac -s , one ; tac -b -s , one ; tac missing ; rev abc ; rev ; rev missing
		nl abc - ; nl -ba abc ; nl -bn abc ; nl -w3 -s: -nrz -v-2 -i2 abc ; nl -nln abc ; nl parts ; nl -ha -fa -p parts ; nl -ba -l2 parts ; nl -b 'p^[ac]' abc ; nl -bx ; nl -w0
		paste abc - ; paste - - ; paste -d ',;' - - - abc ; paste -s abc empty - ; paste -sd '\n\0,' ; paste -d '' abc abc ; paste empty abc ; paste abc missing ; paste -d '\' abc ; paste -z abc -
		comm left right ; comm -12 right right ; comm -3 --output-delimiter=:: right upper ; comm --total -1 right - ; comm mess right ; comm --nocheck-order mess right
		comm --check-order mess mess ; comm mess mess ; comm left ; comm left missing ; comm empty right
		join left right ; join -a1 -a2 left right ; join -v1 left right ; join -v2 left right ; join -a1 -a2 -e - -o 0,1.2,2.2 left right ; join -a2 -e X -o auto left right
		join -i upper right ; join -t, -2 2 --header one two ; join -t, -2 2 -a1 -a2 --header one two ; join mess right ; join --nocheck-order mess right ; join -j2 mess -
		join --check-order mess mess ; join -t '' right right ; join -o 3.1 left right ; join -a3 left right ; join empty right -a2 ; join left`)
}

func TestLayout(t *testing.T) {
	compare(t, map[string]string{
		"-": numbers(45), "table": "name age city\n\nZoë  7\n 日本語\t100 x y\n", "csv": "a,bb,c\n,x\nlong cell,,z\nq,\n", "empty": "",
		"blanks": jumble(7, 300, []string{" ", "  ", "\t", "    ", "", "       ", " \t"}, "a", "", "word", "é", "1234567", "x\b") + "end  ",
	}, `
		column ; column -x ; column -c 30 ; column -x -c 30 ; column -c 3 ; column table ; column -t table ; column -t -s, csv ; column -t -s, -o ' | ' csv ; column -t empty
		column -t -N A,B,C,D -R B table ; column -t -R 1,2 table ; column -t -H 2 table ; column -t -L table ; column -t -s, -l 2 csv ; column -J -N A,B,C -s, -n T csv ; column -t -d -N A table
		column -t -s, -R 3 csv ; column missing
		fold -w 10 blanks ; fold -s -w 10 blanks ; fold -b -5 blanks ; fold -sb -w 7 blanks ; fold -w1 table ; fold blanks ; fold -w0
		expand blanks ; expand -t 4 blanks ; expand -i -3 blanks ; expand -t 3,7,12 blanks ; expand -t 2,5,+4 blanks ; expand -t 2,/5 blanks ; expand -t 0 ; expand -t 4,2
		unexpand blanks ; unexpand -a blanks ; unexpand -t 4 blanks ; unexpand -4 blanks ; unexpand -t 3,7,12 blanks ; unexpand --first-only -t 2 blanks`)
}

func TestBytes(t *testing.T) {
	var all []byte
	for b := range 256 {
		all = append(all, byte(b))
	}
	const sum = "900150983cd24fb0d6963f7d28e17f72"
	compare(t, map[string]string{
		"-": "héllo\tworld\n\x00\x01 and more", "all": string(all), "empty": "", "big": numbers(2000), "abc": "abc", `back\slash`: "x",
		"zeros": "x" + strings.Repeat("\x00", 50) + "y" + strings.Repeat("\x00", 100) + "z" + strings.Repeat("\x00", 71),
		"dump":  "00000000: 6865 6c6c 6f0a  hello.\n00000010: 4142 4344  ABCD\n", "hex": "68 65 6C\n6c6f0a", "utf16": "\x01h\x00e\x00l\x00l\x00o\x00\x00\x00",
		"good64": "aGVs\nbG8=\naGk=\n", "bare64": "aGVsbG8", "bad64": "aGVs bG8*=", "good32": "NBSWY3DPEE======\n",
		"abc.ok": sum + "  abc\nMD5 (abc) = " + sum + "\n" + sum + " *abc\n", "abc.bad": sum + "  abc.bad\njunk\n" + sum + "  missing\n" + sum + "  abc\n",
	}, `
		od ; od -c all ; od -a all ; od -b ; od -An -tx1 ; od -Ax -tx1z all ; od -Ad -c -tx1 ; od -x -c ; od -td1 -tu2 -tx4 -to8 ; od -td8 -tdS all ; od -tf4 all ; od -tfD all ; od -tx2z -tcz
		od zeros ; od -v zeros ; od -j3 -N5 -c ; od -j 0x10 -N1k big ; od -w4 -An -tu1 ; od -w -tx1 all ; od -w3 ; od --endian=big -tx4 ; od empty ; od abc abc ; od -j99 abc ; od -tq ; od missing ; od -i -s -l
		xxd ; xxd all ; xxd -p all ; xxd -ps -c 0 all ; xxd -u -g1 -c8 ; xxd -g0 ; xxd -g3 -c7 ; xxd -s 3 -l 5 ; xxd -s -2 abc ; xxd -b ; xxd -e ; xxd -e -g8 ; xxd -i abc ; xxd -i ; xxd -i empty ; xxd -a zeros
		xxd -d -o 5 ; xxd -r dump ; xxd -r -p hex ; xxd -r dump abc ; xxd abc out ; xxd missing ; xxd -p empty ; xxd -i -C -u abc.ok ; xxd -c 300
		strings all ; strings ; strings -n 6 ; strings -2 -tx ; strings -f -td all abc ; strings -eS ; strings -el -to utf16 ; strings -w -s '|' ; strings missing
		base64 ; base64 big ; base64 -w0 all ; base64 -w4 abc ; base64 empty ; base64 -d good64 ; base64 -d bare64 ; base64 -d bad64 ; base64 -di bad64 ; base64 missing ; base32 all ; base32 -d good32
		md5sum ; sha1sum abc big ; sha256sum - abc missing dir ; sha512sum -b abc ; sha224sum --tag abc ; sha384sum -z abc ; md5sum back\slash
		md5sum -c abc.ok ; md5sum -c abc.bad ; md5sum -c --quiet abc.bad ; md5sum -c --status abc.bad ; md5sum -c --ignore-missing abc.bad ; sha1sum -c abc.ok ; md5sum --quiet abc`)
}

// To getopt it is short for --version-sort, and sort would wait for input.
func TestSortKnowsVersion(t *testing.T) {
	got := cmdtest.Run(t, textcmd.Commands(), cmdtest.Lines(cmdtest.Case{Stdin: "input\n"}, "sort --version")[0])
	if got.Stdout != "sort (Sandhost virtual shell)\n" {
		t.Errorf("got %+v", got)
	}
}
