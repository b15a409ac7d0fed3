package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/runtimes"
)

func load(t *testing.T, file string) *names {
	t.Helper()
	n, err := loadNames(file)
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func add(t *testing.T, n *names, name string) netip.Addr {
	t.Helper()
	addr, err := n.add(name)
	if last := addr.AsSlice(); err != nil || !runtimes.NameAddresses.Contains(addr) || last[3] < 2 || last[3] == 255 {
		t.Fatalf("%s has the address %s: %v", name, addr, err)
	}
	return addr
}

func TestAnAddressNeverStandsForAnotherName(t *testing.T) {
	file := filepath.Join(t.TempDir(), "names")
	n := load(t, file)
	n.start = addressCount - 100 // it wraps around
	kept := add(t, n, "kept")
	meant := map[netip.Addr]string{}
	for i := range 3*maxNames + 10 {
		if i == 3*maxNames {
			n = load(t, file)
		}
		name := fmt.Sprint("name", i)
		addr := add(t, n, name)
		if meant[addr] != "" || addr == kept {
			t.Fatalf("%s was given out twice", addr)
		}
		meant[addr] = name
		if got, _ := n.name(kept); got != "kept" && i < 3*maxNames {
			t.Fatalf("a name in use was dropped for %s", name)
		}
	}
	for addr, want := range meant {
		if got, ok := n.name(addr); ok && got != want {
			t.Errorf("%s stood for %s, and stands for %s", addr, want, got)
		}
	}
	data, _ := os.ReadFile(file)
	if lines := strings.Count(string(data), "\n"); len(n.byAddr) != maxNames || len(n.byName) != maxNames || lines > 2*maxNames+1 {
		t.Errorf("%d addresses, %d names and %d lines", len(n.byAddr), len(n.byName), lines)
	}
}

func TestTheFileOfNames(t *testing.T) {
	file := filepath.Join(t.TempDir(), "names")
	write := func(text string) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("sandhost-names 1 252\n0 first.example\n1 second.example\n2 cut.exam")
	n := load(t, file)
	add(t, n, "third.example")
	var got []string
	for e := range load(t, file).all() {
		got = append(got, e.name+" "+e.addr.String())
	}
	if want := []string{"third.example 29.128.1.3", "second.example 29.128.1.2", "first.example 29.128.0.254"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}

	n.given = addressCount - 1
	add(t, n, "last.example")
	if _, err := n.add("more.example"); !errors.Is(err, errNoAddress) {
		t.Errorf("with every address used: %v", err)
	}
	add(t, load(t, file), "more.example")

	write("sandhost-names 2 0\n")
	if n, err := loadNames(file); err == nil || n.given != 0 {
		t.Errorf("a later format: %v", err)
	}
}

// existingGate is a real gate that looks nothing up.
type existingGate struct{ *egress.Gate }

func (existingGate) Exists(context.Context, string) bool { return true }

type driver struct{ rules []runtimes.FilterRule }

func (*driver) Serve(runtimes.GatewayHandler) {}

func (d *driver) Filter(rules []runtimes.FilterRule) error {
	if len(rules) > runtimes.MaxFilterRules {
		return errors.New("too many rules")
	}
	d.rules = rules
	return nil
}

func (d *driver) allows(addr netip.Addr, port uint16) bool {
	for _, r := range d.rules {
		if r.First.Compare(addr) <= 0 && addr.Compare(r.Last) <= 0 && (r.Port == 0 || r.Port == port) {
			return r.Allow
		}
	}
	return false
}

func serve(t *testing.T, policy egress.Policy) (*Gateway, *driver) {
	t.Helper()
	d, gate := &driver{}, egress.New(egress.Options{}).Gate("test", func() egress.Policy { return policy }, strings.ToUpper)
	return Serve(d, existingGate{gate}, filepath.Join(t.TempDir(), "names"), slog.New(slog.DiscardHandler)), d
}

func query(name string, kind dnsmessage.Type) []byte {
	m := dnsmessage.Message{Header: dnsmessage.Header{ID: 7}, Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name + "."), Type: kind, Class: dnsmessage.ClassINET}}}
	data, _ := m.Pack()
	return data
}

func ask(t *testing.T, g *Gateway, message []byte) (m dnsmessage.Message) {
	t.Helper()
	replies := make(chan []byte, 1)
	if !g.answer(message, func(reply []byte) { replies <- reply }) {
		t.Fatalf("%q has no answer", message)
	}
	if reply := <-replies; m.Unpack(reply) != nil || m.ID != 7 || len(reply) > 512 {
		t.Fatalf("%q has the answer %q", message, reply)
	}
	return m
}

func TestAnswers(t *testing.T) {
	g, _ := serve(t, egress.Policy{Mode: egress.Allow, Allow: []string{"*.example", "8.8.8.8"}})
	longest := strings.Repeat(strings.Repeat("a", 60)+".", 4) + "b.example"
	for _, c := range []struct {
		message []byte
		code    dnsmessage.RCode
		answers int
	}{
		{query("A.Example", dnsmessage.TypeA), dnsmessage.RCodeSuccess, 1},
		{query(longest, dnsmessage.TypeA), dnsmessage.RCodeSuccess, 1},
		{query("a.example", dnsmessage.TypeAAAA), dnsmessage.RCodeSuccess, 0},
		{query("a.example", dnsmessage.TypeMX), dnsmessage.RCodeSuccess, 0},
		{query("localhost", dnsmessage.TypeA), dnsmessage.RCodeSuccess, 1},
		{query("other.test", dnsmessage.TypeA), dnsmessage.RCodeNameError, 0},
		{query("other.test", dnsmessage.TypeAAAA), dnsmessage.RCodeNameError, 0},
		{query("a\n0 b.example", dnsmessage.TypeA), dnsmessage.RCodeNameError, 0},
		{query("8.8.8.8", dnsmessage.TypeA), dnsmessage.RCodeNameError, 0},
		{query("8.8.8.8.in-addr.arpa", dnsmessage.TypePTR), dnsmessage.RCodeNameError, 0},
		{query("a.example", dnsmessage.TypeA)[:15], dnsmessage.RCodeFormatError, 0},
	} {
		if m := ask(t, g, c.message); m.RCode != c.code || len(m.Answers) != c.answers {
			t.Errorf("%q has %v and %d answers", c.message, m.RCode, len(m.Answers))
		}
	}
	if g.answer([]byte("short"), nil) {
		t.Error("what is no query has an answer")
	}
}

func TestTheFilterNeverRefusesWhatIsAllowed(t *testing.T) {
	g, d := serve(t, egress.Policy{Mode: egress.Allow, Allow: []string{"*.example:443", "*.example:22"}})
	var addrs []netip.Addr
	for i := range 2 * filteredNames {
		addr := netip.AddrFrom4(ask(t, g, query(fmt.Sprint(i, ".example"), dnsmessage.TypeA)).Answers[0].Body.(*dnsmessage.AResource).A)
		if addrs = append(addrs, addr); d.allows(addr, 80) {
			t.Fatalf("name %d passes on port 80", i)
		}
	}
	for _, addr := range addrs {
		if !d.allows(addr, 443) || !d.allows(addr, 22) {
			t.Errorf("%s is refused", addr)
		}
	}

	_, d = serve(t, egress.Policy{Mode: egress.Public, Private: []string{"10.1.0.0/16:5432"}})
	for to, want := range map[string]bool{
		"1.0.0.0:1": true, "9.255.255.255:1": true, "10.0.0.0:1": false, "10.1.255.255:5432": true, "10.1.0.0:1": false, "10.2.0.0:5432": false,
		"11.0.0.0:1": true, "223.255.255.255:1": true, "224.0.0.0:1": false, "[2a00::1]:1": true, "[fd00::1]:1": false,
	} {
		if address := netip.MustParseAddrPort(to); d.allows(address.Addr(), address.Port()) != want {
			t.Errorf("%s passes: %t", to, !want)
		}
	}
}
