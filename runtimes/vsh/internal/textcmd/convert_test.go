package textcmd_test

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/textcmd"
)

func TestHexdump(t *testing.T) {
	compare(t, map[string]string{"-": "Hello,\tworld\n\x00\xffé and more", "empty": "", "same": strings.Repeat("a", 70) + "b", "even": strings.Repeat("a", 48)}, `
		hexdump ; hexdump -C ; hexdump -b ; hexdump -c ; hexdump -d ; hexdump -o ; hexdump -x ; hexdump -C empty ; hexdump -C same ; hexdump -Cv same ; hexdump -C even
		hexdump -C -n 5 ; hexdump -C -s 0x11 -n 20 same ; hexdump -C missing same ; hexdump -v -e '/1 "%02x"' ; hexdump -v -e '8/1 "%02X " "\n"'
		hexdump -n 8 -e '2/4 "%08x" 1 "\n"' ; hexdump -e '"%_ad: " 4/2 "%d " "\n"' ; hexdump -v -e '1/1 "%c"' ; hexdump -e nonsense`)
}

func TestFmt(t *testing.T) {
	words := strings.Fields("a of the quick, (brown) fox. jumps over e.g. extraordinarily lazy dogs! Why? said: \"so.\"")
	compare(t, map[string]string{
		"-":     "one two three four five six\n",
		"prose": jumble(1, 200, []string{" ", " ", " ", "  "}, words...), "long": strings.Join(strings.Fields(jumble(2, 60, []string{" "}, words...)), " "),
		"inset": "  a b c d e f g h\n  i j\n\tk\tl m n o p q r s t u\n \nv   w",
	}, `fmt -w 12 ; fmt ; fmt -10 ; fmt -1 ; fmt long ; fmt -w 40 long ; fmt -g 30 long ; fmt -w 20 prose ; fmt -u -w 30 prose ; fmt -s -w 15 prose ; fmt -w 14 inset ; fmt inset ; fmt missing ; fmt -w x`)
}

func TestNumfmt(t *testing.T) {
	compare(t, map[string]string{"-": "size name\n1024 a\n   123456 b c\n"}, `
		numfmt --to=iec 0 5 999 1023 1024 1025 10239 1048576 123456789 ; numfmt --to=si 999 1000 1001 9999 999999 1.5 ; numfmt --to=iec-i --suffix=B 4096 1500000B
		numfmt --from=iec 1K 1.5M 2 ; numfmt --from=si 1.2345K ; numfmt --from=auto 1Ki 1K ; numfmt --from=iec-i 2Gi ; numfmt --from=iec --to=si 1G ; numfmt 1K ; numfmt x ; numfmt 1.50
		numfmt --to=iec --format=%.2f 1234567 12 ; numfmt --to=si --format '[%8.1f]' 1234 ; numfmt --format=%-6f| 12 ; numfmt --format=%06f 12 ; numfmt --padding=7 --to=si 12345
		numfmt --to=si --round=down 1999 ; numfmt --to=si --round=nearest 1449 1450 ; numfmt --to=si -- -1234 ; numfmt --from-unit=1024 --to=iec 2048 ; numfmt --to-unit=Ki 5000
		numfmt --header --to=iec ; numfmt --field=2 --to=si 'a 12000 b' ; numfmt -d, --field=2- --to=si a,1000,2000 ; numfmt --grouping 1234567 ; numfmt --to=x 1
		numfmt --to=iec --invalid=ignore ; numfmt --to=iec --invalid=warn ; numfmt --to=iec --invalid=fail`)
}

func TestIconv(t *testing.T) {
	compare(t, map[string]string{"-": "café “naïve” – ß €5 日\n", "l1": "caf\xe9\n", "cp": "\x93q\x94\x80", "u16": "\xff\xfea\x00\xe9\x00", "jp": "日本語\n", "cut": "a\x00b", "fffd": "\xfd\xff", "bom": "\ufeffa\u200bb"}, `
		iconv -f latin1 -t utf-8 l1 ; iconv -f ISO-8859-1 -t UTF8 l1 -o out ; iconv -f cp1252 cp ; iconv -f WINDOWS-1252 -t UTF-16 cp ; iconv -f UTF-16 u16 ; iconv -t UTF-16LE ; iconv -t UTF-32BE
		iconv -t ascii//TRANSLIT ; iconv -c -t ASCII ; iconv -t ASCII ; iconv -t latin1 ; iconv -f utf-8 -t utf-8 l1 ; iconv -c l1 ; iconv -f ascii l1 ; iconv -t SHIFT_JIS jp ; iconv -t GBK jp
		iconv -f UTF-16LE cut ; iconv -f UTF-16LE fffd ; iconv -t ASCII//TRANSLIT bom ; iconv -f nonsense ; iconv missing`)
}

func TestEnvsubst(t *testing.T) {
	base := cmdtest.Case{Stdin: "$A ${A}b $Ab $B $$A ${A:-x} ${ $1 \\$A\n$", Env: []string{"A=one $B", "B=two"}}
	cmdtest.Compare(t, textcmd.Commands(), cmdtest.Lines(base, "envsubst", "envsubst '$B ${C}'", "envsubst ''", "envsubst -v '$A,${B}'", "envsubst a b"))
}
