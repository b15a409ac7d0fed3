package egress

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"testing"
)

func TestClassify(t *testing.T) {
	own := []netip.Addr{netip.MustParseAddr("93.184.216.99"), netip.MustParseAddr("2606:2800::99")}
	for want, hosts := range map[string]string{
		"":                            "93.184.216.34 172.32.0.1 100.128.0.1 2606:2800::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822 2002:5db8:d822::1",
		"a loopback address":          "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1:: 2130706433 0x7f000001 0X7F.1 0177.0.0.1 127.1 127.0.0.1. １２７.0.0.1",
		"the unspecified address":     "0.0.0.0 :: 0",
		"a private address":           "10.0.0.1 172.16.0.1 192.168.1.1 fd00::1 64:ff9b::a00:1 2002:c0a8:101::1 012.1",
		"a link-local address":        "169.254.1.1 fe80::1 ::ffff:a9fe:101",
		"a multicast address":         "224.0.0.1 ff02::1",
		"a carrier-grade NAT address": "100.64.0.1 100.127.255.255",
		"a reserved address":          "0.1.2.3 192.0.0.8 198.18.0.1 203.0.113.1 240.0.0.1 255.255.255.255 ::7f00:1 ::ffff:0:7f00:1 fec0::1 2001::1 2001:db8::1 64:ff9b:1::1",
		"an address of the server":    "93.184.216.99 2606:2800::99 ::ffff:93.184.216.99 64:ff9b::5db8:d863",
	} {
		for host := range strings.FieldsSeq(hosts) {
			_, addr, err := parseHost(host)
			if err != nil || !addr.IsValid() {
				t.Errorf("%s is not read as an address: %v", host, err)
			} else if got := classify(addr, own); got != want {
				t.Errorf("%s is %q, want %q", host, got, want)
			}
		}
	}
}

func TestMalformedHosts(t *testing.T) {
	for _, host := range []string{"", ".", "a..b", "a b", "a\r\nb", "a@b", "a/b", "1.2.3.4.5", "256.1.1.1", "4294967296", "0b1.1", "1_0.1", "08.1", "a.0x", "fe80::1%eth0", strings.Repeat("a.", 127) + "a"} {
		if name, addr, err := parseHost(host); err == nil {
			t.Errorf("%q was read as %q, %v", host, name, addr)
		}
	}
}

func TestEntriesMatch(t *testing.T) {
	for _, c := range []struct {
		entry, host, port string
		want              bool
	}{
		{"Example.test", "example.TEST.", "80", true},
		{"example.test", "a.example.test", "80", false},
		{"example.test:443", "example.test", "80", false},
		{"*.example.test", "a.b.example.test", "80", true},
		{"*.example.test", "example.test", "80", false},
		{"*.example.test", "badexample.test", "80", false},
		{"bücher.test", "xn--bcher-kva.test", "80", true},
		{"10.0.0.0/8:5432", "10.2.3.4", "5432", true},
		{"10.0.0.0/8:5432", "10.2.3.4", "80", false},
		{"0.0.0.0/0", "example.test", "80", false},
		{"10.0.0.1", "::ffff:10.0.0.1", "80", true},
		{"::1", "::1", "80", true},
		{"[::1]", "::1", "80", true},
		{"[::1]:81", "::1", "80", false},
		{"fd00::/8:80", "fd00::1", "80", true},
		{"[fd00::/8]:80", "fd00::1", "80", true},
	} {
		r, err := parseRule(c.entry)
		to, targetErr := parseTarget(c.host, c.port)
		if err != nil || targetErr != nil || r.covers(to.rule()) != c.want {
			t.Errorf("%+v: %v, %v", c, err, targetErr)
		}
	}
}

func TestCheckNamesTheBadEntry(t *testing.T) {
	for _, entry := range []string{"", "*", "a.*.test", "*.10.0.0.1", "https://a.test", "a.test/path", "a.test:0", "a.test:", "a.test:70000", "10.0.0.0/33", "8080"} {
		for _, p := range []Policy{{Allow: []string{entry}}, {Private: []string{entry}}, {Secrets: []Secret{{entry, "A", "b"}}}} {
			p.Mode = Allow
			if err := p.Check(); err == nil || !strings.Contains(err.Error(), fmt.Sprintf("%q", entry)) {
				t.Errorf("%+v: %v", p, err)
			}
		}
	}
	for _, p := range []Policy{
		{},
		{Mode: Allow, Allow: make([]string, maxEntries+1)},
		{Mode: Allow, Secrets: []Secret{{"10.0.0.0/8", "A", "hunter2"}}},
		{Mode: Allow, Secrets: []Secret{{"a.test", "A: hunter2", ""}}},
		{Mode: Allow, Secrets: []Secret{{"a.test", "host", "hunter2"}}},
		{Mode: Allow, Secrets: []Secret{{"a.test", "A", "hunter2\n"}}},
	} {
		if err := p.Check(); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v: %v", p, err)
		}
	}
}

func TestPrintedPolicyHasNoSecret(t *testing.T) {
	p := Policy{Mode: Allow, Secrets: []Secret{{"a.test", "A", "hunter2"}}}
	var out bytes.Buffer
	fmt.Fprintf(&out, "%v %+v %#v", p, p, p)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "policy", p, "secret", p.Secrets[0])
	if strings.Contains(out.String(), "hunter2") {
		t.Error(out.String())
	}
}

func TestCommon(t *testing.T) {
	for _, c := range []struct{ a, b, want string }{
		{"db.test:443 other.test", "DB.test", "db.test:443"},
		{"db.test", "db.test:443 db.test:80 other.test", "db.test:443 db.test:80"},
		{"db.test", "db.test:443 db.test", "db.test"},
		{"*.a.test", "x.a.test a.test", "x.a.test"},
		{"10.1.0.0/16", "10.0.0.0/8", "10.1.0.0/16"},
		{"10.0.0.0/8:5432", "10.1.2.3:5432 10.1.2.4:80", "10.1.2.3:5432"},
		{"*.a.test:443 10.0.0.0/8:5432", "x.a.test 10.1.2.3", ""},
		{"db.test", "0.0.0.0/0 * db.test:0", ""},
	} {
		if got := strings.Join(Common(strings.Fields(c.a), strings.Fields(c.b)), " "); got != c.want {
			t.Errorf("%q and %q have %q in common, want %q", c.a, c.b, got, c.want)
		}
	}
}

func TestWithin(t *testing.T) {
	list := strings.Fields
	ceiling := Policy{Mode: Allow, Allow: list("*.a.test b.test:443 93.184.0.0/16"), Private: list("db.test 10.1.0.0/16")}
	for _, c := range []struct {
		policy, ceiling Policy
		want            string
	}{
		{Policy{Mode: None, Private: list("10.0.0.0/8")}, Policy{Mode: None}, ""},
		{Policy{Mode: Allow, Allow: list("x.a.test *.y.a.test *.a.test b.test:443 93.184.1.0/24 db.test")}, ceiling, ""},
		{Policy{Mode: Allow, Private: list("db.test:5432 10.1.2.3")}, ceiling, ""},
		{Policy{Mode: Allow, Allow: list("z.test")}, Policy{Mode: Public}, ""},
		{Policy{Mode: Public}, ceiling, `"public"`},
		{Policy{Mode: Allow, Allow: list("a.test")}, ceiling, `"a.test"`},
		{Policy{Mode: Allow, Allow: list("b.test")}, ceiling, `"b.test"`},
		{Policy{Mode: Allow, Allow: list("93.184.0.0/15")}, ceiling, `"93.184.0.0/15"`},
		{Policy{Mode: Allow, Private: list("x.a.test")}, ceiling, `"x.a.test"`},
		{Policy{Mode: Public, Private: list("localhost")}, Policy{Mode: Public}, `"localhost"`},
		{Policy{Mode: Allow, Secrets: []Secret{{"z.test", "A", "b"}}}, ceiling, `"z.test"`},
		{Policy{Mode: Allow, Private: list("db.test")}, Policy{Mode: None, Private: list("db.test")}, `"db.test"`},
		{Policy{Mode: Allow, Allow: list("z.test")}, Policy{Mode: None, Allow: list("z.test")}, `"z.test"`},
	} {
		err := c.policy.Within(c.ceiling)
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v, want %s", c.policy, err, c.want)
		}
	}
}
