package tproxy

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
)

const (
	table = "sandhost"
	// The chains.
	output, filter, divert = "output", "filter", "divert"
)

// baseRules makes this table, in which the filter allows nothing yet:
//
//	chain output {   # a refusal here fails the program's own call
//		tcp flags & (syn | ack) != syn accept
//		daddr OWN accept
//		meta l4proto tcp jump filter
//		meta l4proto tcp log group 0 reject with tcp reset
//		reject with icmpx admin-prohibited
//	}
//	chain divert {   # prerouting; it drops the rest, which would land on the sandbox's own sockets
//		daddr RESOLVER udp dport 53 tproxy to QUERY_SOCKET accept
//		daddr RESOLVER tcp dport 53 tproxy to LISTENER accept
//		daddr OWN accept
//		meta l4proto tcp tproxy to LISTENER accept
//	}
//
// The chain output is at outputHook, which is where new connections are first seen.
func baseRules(listeners []netip.AddrPort, resolverAt netip.AddrPort, logs bool, outputHook uint32) *batch {
	b := newBatch()
	b.message(unix.NFT_MSG_NEWTABLE, unix.NLM_F_CREATE, attribute(unix.NFTA_TABLE_NAME, text(table)))
	b.chain(filter)
	b.hookedChain(output, outputHook, 0)
	b.hookedChain(divert, unix.NF_INET_PRE_ROUTING, 1)
	tcp, udp := protocol(unix.IPPROTO_TCP), protocol(unix.IPPROTO_UDP)
	accept := verdict(expr.VerdictAccept)

	resolver := slices.Concat(destination(resolverAt.Addr(), resolverAt.Addr()), port(resolverAt.Port()))
	b.rule(divert, udp, resolver, handTo(netip.AddrPortFrom(runtimes.Resolver.Addr(), queryPort)), accept)
	b.rule(divert, tcp, resolver, handTo(listeners[0]), accept)
	if !resolverAt.Addr().IsLoopback() {
		b.rule(output, udp, resolver, accept)
		b.rule(output, tcp, resolver, accept)
	}
	b.rule(output, tcp, notFirstPacket(), accept)
	for _, own := range [][]expr.Any{
		destination(netip.AddrFrom4([4]byte{127, 0, 0, 0}), netip.AddrFrom4([4]byte{127, 255, 255, 255})),
		destination(runtimes.OwnIPv4, runtimes.OwnIPv4),
		destination(netip.IPv6Loopback(), netip.IPv6Loopback()),
		destination(runtimes.OwnIPv6, runtimes.OwnIPv6),
	} {
		b.rule(output, own, accept)
		b.rule(divert, own, accept)
	}
	for _, l := range listeners {
		b.rule(divert, tcp, family(l.Addr()), handTo(l), accept)
	}
	b.rule(output, tcp, []expr.Any{&expr.Verdict{Kind: expr.VerdictJump, Chain: filter}})
	if logs {
		b.rule(output, tcp, []expr.Any{&expr.Log{Key: 1 << unix.NFTA_LOG_GROUP, Group: logGroup}})
	}
	b.rule(output, tcp, []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}})
	b.rule(output, []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_ADMIN_PROHIBITED}})
	return b
}

// filterRules replaces the rules of the chain filter.
func filterRules(rules []runtimes.FilterRule) *batch {
	b := newBatch()
	b.message(unix.NFT_MSG_DELRULE, 0, attribute(unix.NFTA_RULE_TABLE, text(table)), attribute(unix.NFTA_RULE_CHAIN, text(filter)))
	for _, r := range rules {
		match, outcome := destination(r.First, r.Last), expr.VerdictReturn
		if r.Port != 0 {
			match = append(match, port(r.Port)...)
		}
		if r.Allow {
			outcome = expr.VerdictAccept
		}
		b.rule(filter, match, verdict(outcome))
	}
	return b
}

func equals(data ...byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: data} }

func verdict(kind expr.VerdictKind) []expr.Any { return []expr.Any{&expr.Verdict{Kind: kind}} }

func protocol(number byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, equals(number)}
}

func familyOf(addr netip.Addr) byte {
	if addr.Is4() {
		return unix.NFPROTO_IPV4
	}
	return unix.NFPROTO_IPV6
}

func family(addr netip.Addr) []expr.Any {
	return []expr.Any{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, equals(familyOf(addr))}
}

func destination(first, last netip.Addr) []expr.Any {
	load := &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: ipv6Destination, Len: 16}
	if first.Is4() {
		load.Offset, load.Len = ipv4Destination, 4
	}
	if first == last {
		return append(family(first), load, equals(first.AsSlice()...))
	}
	return append(family(first), load, &expr.Range{Op: expr.CmpOpEq, Register: 1, FromData: first.AsSlice(), ToData: last.AsSlice()})
}

func port(number uint16) []expr.Any {
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: destinationPort, Len: 2},
		equals(binary.BigEndian.AppendUint16(nil, number)...),
	}
}

func notFirstPacket() []expr.Any {
	const flags, syn, ack = 13, 0x02, 0x10
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: flags, Len: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 1, Mask: []byte{syn | ack}, Xor: []byte{0}},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: []byte{syn}},
	}
}

func handTo(socket netip.AddrPort) []expr.Any {
	return []expr.Any{
		&expr.Immediate{Register: 1, Data: socket.Addr().AsSlice()},
		&expr.Immediate{Register: 2, Data: binary.BigEndian.AppendUint16(nil, socket.Port())},
		&expr.TProxy{Family: familyOf(socket.Addr()), RegAddr: 1, RegPort: 2},
	}
}

// batch is changes to nftables that take effect all at once, or not at all.
type batch struct{ requests }

// netfilterHeader is a struct nfgenmsg.
func netfilterHeader(family byte, resource uint16) []byte {
	return binary.BigEndian.AppendUint16([]byte{family, unix.NFNETLINK_V0}, resource)
}

func text(s string) []byte   { return append([]byte(s), 0) }
func number(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }

func newBatch() *batch {
	b := &batch{}
	b.add(unix.NFNL_MSG_BATCH_BEGIN, 0, netfilterHeader(unix.AF_UNSPEC, unix.NFNL_SUBSYS_NFTABLES))
	return b
}

func (b *batch) message(kind, flags uint16, attributes ...netlink.Attribute) {
	b.add(unix.NFNL_SUBSYS_NFTABLES<<8|kind, flags, netfilterHeader(unix.NFPROTO_INET, 0), attributes...)
}

func (b *batch) chain(name string, more ...netlink.Attribute) {
	b.message(unix.NFT_MSG_NEWCHAIN, unix.NLM_F_CREATE, append(more, attribute(unix.NFTA_CHAIN_TABLE, text(table)), attribute(unix.NFTA_CHAIN_NAME, text(name)))...)
}

// hookedChain adds a chain that drops what no rule accepts.
func (b *batch) hookedChain(name string, hook, priority uint32) {
	const drop = 0
	where := b.encode(attribute(unix.NFTA_HOOK_HOOKNUM, number(hook)), attribute(unix.NFTA_HOOK_PRIORITY, number(priority)))
	b.chain(name, attribute(unix.NLA_F_NESTED|unix.NFTA_CHAIN_HOOK, where), attribute(unix.NFTA_CHAIN_TYPE, text("filter")), attribute(unix.NFTA_CHAIN_POLICY, number(drop)))
}

func (b *batch) rule(chain string, parts ...[]expr.Any) {
	var list []netlink.Attribute
	for _, e := range slices.Concat(parts...) {
		data, err := expr.Marshal(unix.NFPROTO_INET, e)
		b.err = cmp.Or(b.err, err)
		list = append(list, attribute(unix.NLA_F_NESTED|unix.NFTA_LIST_ELEM, data))
	}
	b.message(unix.NFT_MSG_NEWRULE, unix.NLM_F_CREATE|unix.NLM_F_APPEND, attribute(unix.NFTA_RULE_TABLE, text(table)),
		attribute(unix.NFTA_RULE_CHAIN, text(chain)), attribute(unix.NLA_F_NESTED|unix.NFTA_RULE_EXPRESSIONS, b.encode(list...)))
}

func (g *Gateway) commit(b *batch) error {
	b.add(unix.NFNL_MSG_BATCH_END, 0, netfilterHeader(unix.AF_UNSPEC, unix.NFNL_SUBSYS_NFTABLES))
	g.rulesMu.Lock()
	defer g.rulesMu.Unlock()
	return b.send(g.rules)
}
