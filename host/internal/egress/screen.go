package egress

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// A screen passes a client's bytes on to a server. It holds back each TLS ClientHello and
// the headers of each HTTP/1 request until the policy has allowed the host that they name,
// as one server can stand for many hosts. It never waits on bytes that may be something else.
type screen struct {
	flow           *flow
	client, remote net.Conn

	// pending is what has been read and not yet dealt with. Its first sent bytes
	// were passed on when they were too few to tell what they begin.
	pending []byte
	sent    int
	// begun says that the first message is over, and encrypted that there has been a hello.
	begun, encrypted bool
	// opaqueBytes counts the bytes that were not part of an HTTP request.
	opaqueBytes int
	// expectsRequest says that the last message was an HTTP request that asked for no other protocol.
	expectsRequest bool
}

var (
	errTooLong = errors.New("it is too long")
	errNotHTTP = errors.New("it is not HTTP")
)

// run passes on all that the client sends.
func (s *screen) run() error {
	for s.opaqueBytes < maxScreenedBytes {
		if err := s.next(); errors.Is(err, io.EOF) && len(s.pending) == s.sent {
			return nil
		} else if err != nil {
			return err
		}
	}
	if err := s.pass(len(s.pending)); err != nil {
		return err
	}
	s.pending = nil
	return s.flow.copy(s.remote, s.client)
}

// next deals with one message, or reads more of it.
func (s *screen) next() error {
	if len(s.pending) == 0 {
		return s.read()
	}
	if s.encrypted && bytes.HasPrefix(s.pending, changeCipherSpec) {
		s.opaqueBytes += len(changeCipherSpec)
		return s.pass(len(changeCipherSpec))
	}
	isHello, isRequest := matchHello(s.pending, s.encrypted), noMatch
	if s.opaqueBytes == 0 {
		isRequest = matchRequest(s.pending)
	}
	if !s.begun {
		isHello = max(isHello, matchFirstRecord(s.pending))
	}
	switch {
	case isHello == fullMatch:
		return s.hello()
	case isRequest == fullMatch:
		return s.request()
	case isHello == partialMatch && !s.begun && s.flow.gate.checksNames():
		return s.read()
	case isRequest == partialMatch && len(s.pending) >= maxHeaderBytes:
		if _, path, _ := bytes.Cut(s.pending, []byte(" ")); bytes.HasPrefix(path, []byte("/")) {
			return s.unreadable("HTTP request", errTooLong)
		}
	case isHello == partialMatch, isRequest == partialMatch && (s.sent == 0 || matchHello(s.pending[s.sent:], false) == noMatch || s.sent == len(s.pending)):
		if _, err := s.remote.Write(s.pending[s.sent:]); err != nil {
			return err
		}
		s.sent = len(s.pending)
		return s.read()
	}
	if s.expectsRequest {
		return s.unreadable("HTTP request", errNotHTTP)
	}
	// If some were passed on already, the rest came later and may begin a hello.
	n := len(s.pending)
	if s.sent > 0 {
		n = s.sent
	}
	s.begun, s.opaqueBytes = true, s.opaqueBytes+n
	return s.pass(n)
}

// read adds to the pending bytes.
func (s *screen) read() error {
	if len(s.pending) > 2*maxHeaderBytes {
		return errTooLong
	}
	s.pending = slices.Grow(s.pending, 4<<10)
	n, err := s.client.Read(s.pending[len(s.pending):cap(s.pending)])
	if s.pending = s.pending[:len(s.pending)+n]; n > 0 {
		return nil
	}
	return err
}

// pass sends the first n pending bytes on, and forgets them.
func (s *screen) pass(n int) (err error) {
	if n > s.sent {
		_, err = s.remote.Write(s.pending[s.sent:n])
	}
	s.pending, s.sent = slices.Delete(s.pending, 0, n), max(0, s.sent-n)
	return err
}

// A lookahead reads the client's bytes from the first pending one, and leaves them pending.
type lookahead struct {
	screen *screen
	offset int
}

func (l *lookahead) Read(p []byte) (int, error) {
	if l.offset == len(l.screen.pending) {
		if err := l.screen.read(); err != nil {
			return 0, err
		}
	}
	n := copy(p, l.screen.pending[l.offset:])
	l.offset += n
	return n, nil
}

func (s *screen) hello() error {
	h, err := readHello(&lookahead{screen: s})
	if err != nil {
		return s.unreadable("TLS ClientHello", err)
	}
	if err := s.flow.claim(claim{name: h.name, tls: true, first: !s.begun}); err != nil {
		return err
	}
	s.expectsRequest = false
	end := helloSize(s.pending) // what follows is looked at anew
	s.begun, s.encrypted, s.opaqueBytes = true, true, s.opaqueBytes+end
	return s.pass(end)
}

// line returns the offset after the end of the line that begins at from.
func (s *screen) line(from int) (int, error) {
	for searched := from; ; {
		if i := bytes.IndexByte(s.pending[searched:], '\n'); i >= 0 {
			return searched + i + 1, nil
		}
		searched = len(s.pending)
		if err := s.read(); err != nil {
			return 0, err
		}
	}
}

// blankLine returns the offset after the first empty line at or after from.
func (s *screen) blankLine(from int) (int, error) {
	for {
		end, err := s.line(from)
		if err != nil || len(bytes.TrimRight(s.pending[from:end], "\r\n")) == 0 {
			return end, err
		}
		from = end
	}
}

func (s *screen) request() error {
	start := len(s.pending) - len(bytes.TrimLeft(s.pending, "\r\n"))
	end, err := s.blankLine(start)
	if err != nil {
		return s.unreadable("HTTP request", err)
	}
	// The parser wants a clean path, which is the server's to judge.
	line, headers, _ := bytes.Cut(s.pending[start:end], []byte("\n"))
	words := strings.Fields(string(line))
	r, err := http.ReadRequest(bufio.NewReader(io.MultiReader(strings.NewReader("POST / "+words[len(words)-1]+"\r\n"), bytes.NewReader(headers))))
	if err != nil {
		return s.unreadable("HTTP request", err)
	}
	hosts := []string{r.Host}
	if _, rest, absolute := strings.Cut(words[1], "://"); absolute && words[1][0] != '/' {
		hosts = append(hosts, rest[:strings.IndexAny(rest+"/", "/?#")])
	}
	isConnect := strings.EqualFold(words[0], http.MethodConnect)
	if isConnect && !strings.Contains(words[1], "/") {
		hosts = append(hosts, words[1])
	}
	for _, host := range hosts {
		name, _, _ := cutPort(host)
		if err := s.flow.claim(claim{name: name, first: !s.begun}); err != nil {
			if !s.begun { // later, a reply may be under way
				response := s.flow.gate.response(r, err)
				_ = errors.Join(response.Write(s.client), response.Body.Close()) // the connection ends anyway
			}
			return err
		}
	}
	s.begun, s.expectsRequest = true, !isConnect && r.Header.Get("Upgrade") == ""
	if err := s.pass(end); err != nil {
		return err
	} else if len(r.TransferEncoding) > 0 {
		return s.chunks()
	}
	return s.body(r.ContentLength)
}

// body passes on the next size bytes.
func (s *screen) body(size int64) error {
	early := min(size, int64(len(s.pending)))
	if err := s.pass(int(early)); err != nil || early == size {
		return err
	}
	_, err := io.CopyN(s.remote, s.client, size-early)
	return err
}

func (s *screen) chunks() error {
	for {
		end, err := s.line(0)
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(string(s.pending[:end]), ";")
		size, err := strconv.ParseUint(strings.TrimSpace(digits), 16, 62)
		if err != nil {
			return s.unreadable("HTTP request", err)
		} else if size == 0 {
			if end, err = s.blankLine(end); err != nil {
				return err
			}
			return s.pass(end)
		}
		if err := s.body(int64(end) + int64(size)); err != nil {
			return err
		}
		if end, err = s.line(0); err != nil {
			return err
		} else if err := s.pass(end); err != nil {
			return err
		}
	}
}

// unreadable refuses a message whose host cannot be told. Where names do not matter, it ends the screening instead.
func (s *screen) unreadable(what string, err error) error {
	g, t := s.flow.gate, s.flow.route.target
	if _, broken := errors.AsType[*net.OpError](err); broken || s.flow.ctx.Err() != nil {
		return err
	} else if !g.checksNames() {
		s.opaqueBytes = maxScreenedBytes
		return nil
	}
	return g.note(t, refusal(reasonName, "", "the %s for %s is malformed, cut short or too long, so the host that it names cannot be checked", what, t))
}
