package dockerfile

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"path"
	"strings"
)

// checksum is the value of ADD --checksum.
type checksum struct {
	algorithm, hex string
	newHash        func() hash.Hash
}

func parseChecksum(text string) (*checksum, error) {
	algorithm, digits, _ := strings.Cut(strings.ToLower(text), ":")
	newHash := map[string]func() hash.Hash{"sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New}[algorithm]
	if sum, err := hex.DecodeString(digits); err != nil || newHash == nil || len(sum) != newHash().Size() {
		return nil, errors.New("--checksum needs sha256:, sha384: or sha512:, and then the whole digest in hex")
	}
	return &checksum{algorithm, digits, newHash}, nil
}

// download fetches a URL under the build's network policy. want may be nil.
func (b *builder) download(ctx context.Context, address string, want *checksum) (*node, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	reply, err := (&http.Client{Transport: b.Network}).Do(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		start, _ := io.ReadAll(io.LimitReader(reply.Body, 400)) // it may say why
		return nil, fmt.Errorf("%s answered %s: %q", request.URL.Redacted(), reply.Status, strings.TrimSpace(string(start)))
	}
	name := path.Base(path.Join("/", request.URL.Path))
	if name == "/" {
		name = "__unnamed__" // as Docker calls it
	}
	var body io.Reader = reply.Body
	var got hash.Hash
	if want != nil {
		got = want.newHash()
		body = io.TeeReader(body, got)
	}
	n, err := b.spool.add(name, 0o600, body, nil)
	if err != nil {
		return nil, fmt.Errorf("downloading %s: %w", request.URL.Redacted(), err)
	} else if want != nil && hex.EncodeToString(got.Sum(nil)) != want.hex {
		return nil, fmt.Errorf("the checksum does not match: %s has %s:%x", request.URL.Redacted(), want.algorithm, got.Sum(nil))
	}
	if modified, err := http.ParseTime(reply.Header.Get("Last-Modified")); err == nil {
		n.modified = modified
	}
	return n, nil
}
