package gateway

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/runtimes"
)

// The limits, which docs/network.md states.
const (
	// maxLookups and lookupTime bound the checks that new names exist. Beyond either, a name is taken to exist.
	maxLookups = 64
	lookupTime = 2 * time.Second

	maxDNSConnections = 16
	maxTCPQuery       = 4096
	dnsIdleTime       = 10 * time.Second

	answerSeconds = 30
)

// hostName matches what can have an address.
var hostName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9_-]+(\.[a-z0-9_-]+)*$`) })

// Query implements [runtimes.GatewayHandler].
func (g *Gateway) Query(message []byte, reply func([]byte)) { g.answer(message, reply) }

// serveDNS answers the queries of a TCP connection, one at a time.
func (g *Gateway) serveDNS(conn net.Conn) {
	defer conn.Close()
	for conn.SetDeadline(time.Now().Add(dnsIdleTime)) == nil {
		var length uint16
		if err := binary.Read(conn, binary.BigEndian, &length); err != nil || length > maxTCPQuery {
			return
		}
		message, replies := make([]byte, length), make(chan []byte, 1)
		if _, err := io.ReadFull(conn, message); err != nil || !g.answer(message, func(reply []byte) { replies <- reply }) {
			return
		}
		reply := <-replies
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
			return
		}
	}
}

// answer calls send once, now or later, unless the message is no query. A name that cannot be had
// is said not to exist: after REFUSED or SERVFAIL, musl and others would wait and ask again.
func (g *Gateway) answer(message []byte, send func([]byte)) (isQuery bool) {
	var parser dnsmessage.Parser
	header, err := parser.Start(message)
	if err != nil || header.Response {
		return false
	}
	r := response{header: header, send: send}
	questions, err := parser.AllQuestions()
	switch {
	case header.OpCode != 0:
		r.finish(dnsmessage.RCodeNotImplemented, nil)
	case err != nil || len(questions) != 1:
		r.finish(dnsmessage.RCodeFormatError, nil)
	default:
		r.questions = questions
		g.resolve(questions[0], r)
	}
	return true
}

func (g *Gateway) resolve(q dnsmessage.Question, r response) {
	name := strings.TrimSuffix(strings.ToLower(q.Name.String()), ".")
	wantsAddress := q.Type == dnsmessage.TypeA || q.Type == dnsmessage.TypeALL
	literal, _ := netip.ParseAddr(name) // most names are no address
	switch {
	case q.Class != dnsmessage.ClassINET || !hostName().MatchString(name) || literal.IsValid() || strings.HasSuffix(name, ".ip6.arpa"):
		r.noSuchName()
	case strings.HasSuffix(name, ".in-addr.arpa"):
		g.resolveReverse(name, q.Type, r)
	case name == "localhost" || strings.HasSuffix(name, ".localhost") && !g.gate.Lists(name):
		// These are the sandbox itself, unless the policy lists the name or opens the host's loopback by its address.
		own := func() { r.address(netip.AddrFrom4([4]byte{127, 0, 0, 1})) }
		if ports := g.gate.Ports(name); !wantsAddress {
			r.noRecord()
		} else if name == "localhost" || isEmpty(ports) {
			own()
		} else {
			g.resolveAllowed(name, ports, r, own)
		}
	case wantsAddress:
		if ports, err := g.gate.Reach(name); err != nil {
			r.noSuchName()
		} else {
			g.resolveAllowed(name, ports, r, r.noSuchName)
		}
	case isEmpty(g.gate.Ports(name)): // clients ask for AAAA beside A, so only A notes a refusal
		r.noSuchName()
	default:
		r.noRecord()
	}
}

func isEmpty(ports egress.Ports) bool { return !ports.All && len(ports.Only) == 0 }

// resolveAllowed answers with a name's made-up address, or calls otherwise if the name leads nowhere.
func (g *Gateway) resolveAllowed(name string, ports egress.Ports, r response, otherwise func()) {
	give := func() {
		if addr, ok := g.addressFor(name, ports.All && len(ports.Except) == 0); ok {
			r.address(addr)
		} else {
			r.noSuchName()
		}
	}
	check := func() {
		ctx, cancel := context.WithTimeout(context.Background(), lookupTime)
		defer cancel()
		if g.gate.Exists(ctx, name) {
			give()
		} else {
			otherwise()
		}
	}
	g.mu.Lock()
	_, known := g.names.address(name)
	g.mu.Unlock()
	if known || !tryGo(g.lookups, check) {
		give()
	}
}

// addressFor returns an allowed name's address, which the filter lets through by then.
func (g *Gateway) addressFor(name string, onEveryPort bool) (netip.Addr, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if addr, known := g.names.address(name); known || g.closed {
		return addr, known
	}
	addr, err := g.names.add(name)
	if err != nil {
		if !g.warned {
			g.log.Warn("a sandbox cannot look up new names", "error", err)
		}
		g.warned = true
		return addr, false
	}
	if !onEveryPort || g.names.recent.Len() == 1 {
		g.updateFilterLocked()
	}
	return addr, true
}

// resolveReverse answers for the made-up addresses alone, and asks nobody.
func (g *Gateway) resolveReverse(reversed string, kind dnsmessage.Type, r response) {
	labels := strings.Split(strings.TrimSuffix(reversed, ".in-addr.arpa"), ".")
	slices.Reverse(labels)
	addr, _ := netip.ParseAddr(strings.Join(labels, ".")) // no range contains the zero address
	name, known := g.host(addr)
	target, err := dnsmessage.NewName(name + ".")
	switch {
	case !runtimes.NameAddresses.Contains(addr) || !known || err != nil:
		r.noSuchName()
	case kind == dnsmessage.TypePTR:
		r.finish(dnsmessage.RCodeSuccess, &dnsmessage.PTRResource{PTR: target})
	default:
		r.noRecord()
	}
}

// response is the reply to one query.
type response struct {
	header    dnsmessage.Header
	questions []dnsmessage.Question
	send      func([]byte)
}

// Neither of these has an SOA record, so no cache keeps it past a change of policy.
func (r response) noSuchName() { r.finish(dnsmessage.RCodeNameError, nil) }
func (r response) noRecord()   { r.finish(dnsmessage.RCodeSuccess, nil) }

func (r response) address(addr netip.Addr) {
	r.finish(dnsmessage.RCodeSuccess, &dnsmessage.AResource{A: addr.As4()})
}

// finish sends the reply, with a record unless that is nil. It always fits in the 512 bytes of plain UDP.
func (r response) finish(code dnsmessage.RCode, record dnsmessage.ResourceBody) {
	m := dnsmessage.Message{Questions: r.questions, Header: dnsmessage.Header{
		ID: r.header.ID, OpCode: r.header.OpCode, RecursionDesired: r.header.RecursionDesired,
		Response: true, Authoritative: true, RecursionAvailable: true, RCode: code,
	}}
	if record != nil {
		m.Answers = []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: r.questions[0].Name, Class: dnsmessage.ClassINET, TTL: answerSeconds}, Body: record}}
	}
	reply, err := m.Pack()
	if err != nil {
		m.Questions, m.Answers, m.RCode = nil, nil, dnsmessage.RCodeFormatError
		reply, _ = m.Pack() // a header alone cannot fail
	}
	r.send(reply)
}
