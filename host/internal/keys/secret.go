package keys

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// secretEntry is the name of the document among a Secret's data.
const secretEntry = "keys.json"

// Secret is a [Backend] in a Kubernetes Secret of the pod's own namespace, which must exist.
// It needs the verbs get and patch.
type Secret struct {
	name, url, tokenFile string
	client               *http.Client
}

// OpenSecret reads the credentials in a service account's folder. Host and port are the API server's.
func OpenSecret(name, accountDir, host, port string) (*Secret, error) {
	if host == "" {
		return nil, errors.New("KUBERNETES_SERVICE_HOST is not set, so this is no Kubernetes pod; use auth.keys_file")
	}
	namespace, err := os.ReadFile(filepath.Join(accountDir, "namespace"))
	if err != nil {
		return nil, fmt.Errorf("the pod needs its service account mounted: %w", err)
	}
	authority, err := os.ReadFile(filepath.Join(accountDir, "ca.crt"))
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(authority) {
		return nil, fmt.Errorf("%s has no certificate", filepath.Join(accountDir, "ca.crt"))
	}
	address := url.URL{Scheme: "https", Host: net.JoinHostPort(host, cmp.Or(port, "443"))}
	return &Secret{
		name: name, tokenFile: filepath.Join(accountDir, "token"),
		url:    address.JoinPath("api/v1/namespaces", strings.TrimSpace(string(namespace)), "secrets", name).String(),
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, IdleConnTimeout: time.Minute}},
	}, nil
}

func (s *Secret) String() string { return "the Secret " + s.name }

func (*Secret) lease() time.Duration { return time.Second }

// secretObject is the part of a Secret that is read and patched.
type secretObject struct {
	Metadata struct {
		// ResourceVersion makes a patch fail if another writer came first.
		ResourceVersion string `json:"resourceVersion"`
	} `json:"metadata"`
	Data map[string][]byte `json:"data"`
}

var errConflict = errors.New("the Secret has changed meanwhile")

func (s *Secret) call(ctx context.Context, method string, body []byte) (object secretObject, err error) {
	token, err := os.ReadFile(s.tokenFile) // each time, as the kubelet renews it
	if err != nil {
		return object, err
	}
	request, err := http.NewRequestWithContext(ctx, method, s.url, bytes.NewReader(body))
	if err != nil {
		return object, err
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	request.Header.Set("Content-Type", "application/merge-patch+json")
	response, err := s.client.Do(request)
	if err != nil {
		return object, err
	}
	defer response.Body.Close()
	reply := json.NewDecoder(io.LimitReader(response.Body, 4*maxDocument))
	switch response.StatusCode {
	case http.StatusOK:
		err = reply.Decode(&object)
		return object, err
	case http.StatusConflict:
		return object, errConflict
	}
	var status struct{ Message string }
	_ = reply.Decode(&status) // the code says enough without it
	return object, fmt.Errorf("the Kubernetes API answered %s: %.500s", response.Status, status.Message)
}

func (s *Secret) read(ctx context.Context) ([]byte, error) {
	object, err := s.call(ctx, http.MethodGet, nil)
	return object.Data[secretEntry], err
}

func (s *Secret) update(ctx context.Context, change func([]byte) ([]byte, error)) error {
	for {
		object, err := s.call(ctx, http.MethodGet, nil)
		if err != nil {
			return err
		}
		text, err := change(object.Data[secretEntry])
		if err != nil {
			return err
		}
		object.Data = map[string][]byte{secretEntry: text}
		patch, _ := json.Marshal(object) // cannot fail
		if _, err = s.call(ctx, http.MethodPatch, patch); !errors.Is(err, errConflict) {
			return err
		}
		if err := backOff(ctx); err != nil {
			return err
		}
	}
}
