package httpapi

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/host/internal/manifest"
)

func TestAHopelessSignatureStartsNoSearch(t *testing.T) {
	g := &Guard{Signer: func(string, func(string) bool) string {
		t.Error("the sandboxes were searched")
		return ""
	}}
	rule := &manifest.Signature{Query: "sig", Prefix: "v1_", Text: "{path}:{token}", Expiry: "until"}
	digest := strings.Repeat("A", 43)
	for query, want := range map[string]string{
		"sig=" + digest:            "is wrong",
		"sig=v1_short":             "is wrong",
		"until=1&sig=v1_" + digest: "expired",
		"sig=v1_" + digest + "&path=" + strings.Repeat("p", maxSignedText): "at most",
	} {
		_, err := g.admitSigned(httptest.NewRequestWithContext(t.Context(), "GET", "/?"+query, nil), rule, "")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gives %v, want %q", query, err, want)
		}
	}
}
