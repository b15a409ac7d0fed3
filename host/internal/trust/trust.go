// Package trust has a sandbox's TLS clients trust the authority with which its gate adds secrets to HTTPS.
// A sandbox that has had no secret gets nothing of that, as the variables override programs' own settings.
package trust

import (
	"bytes"
	"crypto/x509"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// variables each name a file of certificates that some TLS clients trust.
var variables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "AWS_CA_BUNDLE",
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "NODE_EXTRA_CA_CERTS",
}

const javaVariable, wgetVariable = "JAVA_TOOL_OPTIONS", "SYSTEM_WGETRC"

// systemBundles are where systems keep their public roots.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// A Store keeps the certificates of one running sandbox.
type Store struct {
	Sandbox *sandbox.Sandbox
	// OwnSystem says that the sandbox has an image or a rootfs, and not the host's system.
	OwnSystem bool
	// ServerEnv is the server's own environment. Only files that it names, and the system's roots, are read on the host.
	ServerEnv map[string]string

	// mu makes installs take turns.
	mu sync.Mutex
	// copies are the files that [Store.CopyServerFiles] made.
	copies []string
	mounts atomic.Pointer[[]runtimes.Mount]
}

// CopyServerFiles mends each variable that the sandbox has from the server, and that
// names a file which the sandbox cannot see. It must be called before any process runs.
func (s *Store) CopyServerFiles() error {
	for _, variable := range variables {
		name := s.Sandbox.Env[variable]
		if !path.IsAbs(name) || name != s.ServerEnv[variable] || s.exists(name) {
			continue
		}
		copied := s.Sandbox.Scratch + "/" + strings.ToLower(variable) + ".pem"
		if err := s.write(copied, encodeBundle(decodeBundle(readOnHost(name)))); err != nil { // a key in the file stays out
			return err
		}
		s.Sandbox.Env[variable], s.copies = copied, append(s.copies, copied)
	}
	return nil
}

// Install writes a bundle of the authority and all that the sandbox trusts already, and points its clients at that.
func (s *Store) Install(authority *x509.Certificate) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	sb := s.Sandbox
	bundle, keyStore, wgetrc := sb.Scratch+"/ca-bundle.pem", sb.Scratch+"/ca-bundle.jks", sb.Scratch+"/wgetrc"
	certificates := s.certificates(authority)
	text := encodeBundle(certificates)
	err := errors.Join(
		s.write(bundle, text), s.write(keyStore, encodeKeyStore(certificates)),
		s.write(wgetrc, append([]byte("ca_certificate = "+bundle+"\n"), s.read("/etc/wgetrc")...)),
	)
	if err != nil || s.mounts.Load() != nil {
		return err
	}

	// Java's options of the sandbox's own come later, and win.
	env := map[string]string{javaVariable: strings.TrimSpace("-Djavax.net.ssl.trustStore=" + keyStore + " " + sb.Env[javaVariable])}
	if _, set := sb.Env[wgetVariable]; !set {
		env[wgetVariable] = wgetrc
	}
	for _, variable := range variables {
		if name, set := sb.Env[variable]; !set || path.IsAbs(name) { // an empty value is how a caller opts out
			env[variable] = bundle
		}
	}
	sb.LaterEnv.Store(&env)
	s.mount(authority, bundle, text)
	for _, copied := range s.copies { // open shells name these
		err = errors.Join(err, s.write(copied, text))
	}
	return err
}

// certificates returns the authority, the system's roots, and those in the files that the variables name, each once.
func (s *Store) certificates(authority *x509.Certificate) [][]byte {
	texts := [][]byte{s.systemRoots()}
	for _, variable := range variables {
		if name := s.Sandbox.Env[variable]; path.IsAbs(name) {
			texts = append(texts, s.read(name))
		}
		// An image does not get the server's variables, but it may need the operator's certificates.
		if name := s.ServerEnv[variable]; path.IsAbs(name) {
			texts = append(texts, readOnHost(name))
		}
	}
	certificates, seen := [][]byte{authority.Raw}, map[string]bool{string(authority.Raw): true}
	for _, text := range slices.CompactFunc(texts, bytes.Equal) {
		for _, der := range decodeBundle(text) {
			if !seen[string(der)] {
				certificates, seen[string(der)] = append(certificates, der), true
			}
		}
	}
	return certificates
}

// systemRoots returns the sandbox's bundle of public roots, or the host's if it has none.
func (s *Store) systemRoots() []byte {
	for _, read := range []func(string) []byte{s.read, readOnHost} {
		for _, name := range systemBundles {
			if text := read(name); len(text) > 0 {
				return text
			}
		}
	}
	return nil
}

func (s *Store) exists(name string) bool {
	_, err := s.Sandbox.FS.Stat(name)
	return err == nil
}

// read returns the text of a regular file in the sandbox, or nothing.
func (s *Store) read(name string) []byte {
	file, err := s.Sandbox.FS.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil
	}
	return readAndClose(file)
}

// readOnHost returns the text of a file of the host, or nothing.
func readOnHost(name string) []byte {
	file, err := os.Open(name)
	if err != nil {
		return nil
	}
	return readAndClose(file)
}

// write replaces a file that processes may be reading.
func (s *Store) write(name string, content []byte) error {
	return workspace.Replace(s.Sandbox.FS, name, bytes.NewReader(content), 0o644)
}
