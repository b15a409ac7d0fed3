package fleet

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/workspace"
)

// bundleVariables each name a file with all that some TLS clients trust, and nodeVariable one with what Node trusts besides its own.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
}

const nodeVariable = "NODE_EXTRA_CA_CERTS"

// systemBundles are where systems keep their public roots.
var systemBundles = []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}

// maxBundleBytes bounds what is read of a file of certificates.
const maxBundleBytes = 2 << 20

// A trustStore has a sandbox's TLS clients trust its gate's authority.
//
// A secret can come while a shell is open, whose variables cannot be changed. So from the start they name
// links in the scratch folder, to the files that the clients would have used. A secret replaces the links.
type trustStore struct {
	sandbox *sandbox.Sandbox
	gate    *egress.Gate
	// serverEnv is the server's own environment. Only files that it names are read on the host.
	serverEnv map[string]string
	// links has each link by the file that it stands for. That is "" for the system's roots, and [noBundle] for none.
	links map[string]string

	// mu makes installs take turns.
	mu sync.Mutex
}

const noBundle = "none"

// startTrust points a new sandbox's variables at its trust store, and keeps that in step with its secrets.
func (f *Fleet) startTrust(r *run, cfg *settings) {
	if r.gate == nil || r.Level.Emulated { // an emulated curl has the gate speak TLS for it
		return
	}
	s := &trustStore{sandbox: r.Sandbox, gate: r.gate, serverEnv: sandbox.Inherit(cfg.Environ, ""), links: map[string]string{}}
	for _, variable := range append(slices.Clone(bundleVariables), nodeVariable) {
		source, set := r.Env[variable]
		if set && !path.IsAbs(source) || !set && isNeedless(variable, r.Env) { // an empty value is how a caller opts out
			continue
		} else if !set && variable == nodeVariable {
			source = noBundle
		} else if slices.Contains(systemBundles, source) {
			source = ""
		}
		if s.links[source] == "" {
			s.links[source] = r.Scratch + "/" + strings.ToLower(variable) + ".pem"
			if err := s.link(source); err != nil {
				f.opts.Log.Warn("a sandbox's trust store could not be made", "sandbox", r.ID, "error", err)
				return
			}
		}
		r.Env[variable] = s.links[source]
	}
	install := func() {
		if err := s.install(); err != nil {
			f.opts.Log.Warn("a sandbox could not be given the certificate for its secrets", "sandbox", r.ID, "error", err)
		}
	}
	r.gate.OnChange(install)
	install()
}

// isNeedless reports whether a variable's clients follow another one. It would only override their own settings.
func isNeedless(variable string, env map[string]string) bool {
	return variable == "PIP_CERT" || variable == "CURL_CA_BUNDLE" && env["SSL_CERT_DIR"] == ""
}

// link makes the link for a source. An image may lack the file, and then gets a copy of the host's.
func (s *trustStore) link(source string) error {
	name := s.links[source]
	if source == noBundle {
		return s.create(name, nil)
	} else if inside := s.findInside(source); inside != "" {
		return s.sandbox.FS.Symlink(inside, name)
	} else if onHost := s.readOnHost(source); len(onHost) > 0 {
		return s.create(name, onHost)
	}
	return s.sandbox.FS.Symlink(cmp.Or(source, systemBundles[0]), name) // the file may come later
}

func candidates(source string) []string {
	if source == "" {
		return systemBundles
	}
	return []string{source}
}

func (s *trustStore) findInside(source string) string {
	for _, name := range candidates(source) {
		if _, err := s.sandbox.FS.Stat(name); err == nil {
			return name
		}
	}
	return ""
}

// readOnHost returns the text of the host's file for a source, without any key that it holds.
func (s *trustStore) readOnHost(source string) []byte {
	named := slices.ContainsFunc(append(slices.Clone(bundleVariables), nodeVariable), func(variable string) bool { return s.serverEnv[variable] == source })
	if source != "" && !named {
		return nil
	}
	for _, name := range candidates(source) {
		if file, err := os.Open(name); err == nil {
			text := readBundle(file)
			if bytes.Contains(text, []byte("PRIVATE KEY")) {
				return encodeBundle(decodeBundle(text))
			}
			return text
		}
	}
	return nil
}

// read returns the text of a source, or nothing if it is missing.
func (s *trustStore) read(source string) []byte {
	if source == noBundle {
		return nil
	} else if inside := s.findInside(source); inside == "" {
		return s.readOnHost(source)
	} else if file, err := s.sandbox.FS.OpenFile(inside, os.O_RDONLY, 0); err == nil {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return readBundle(file)
		}
		file.Close()
	}
	return nil
}

// install makes the bundle anew. Without an authority, it is needed only where some variables name files of
// their own: a client may prefer one of the other variables, which must then have those certificates too.
func (s *trustStore) install() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	authority, err := s.gate.Authority()
	sources := slices.Sorted(maps.Keys(s.links))
	if err != nil || authority == nil && (s.links[""] == "" || !slices.ContainsFunc(sources, path.IsAbs)) {
		return err
	}
	var certificates [][]byte
	if authority != nil {
		certificates = append(certificates, authority.Raw)
	}
	// An image does not get the server's variables, but it may need the operator's certificates.
	for _, variable := range append(slices.Clone(bundleVariables), nodeVariable) {
		if name := s.serverEnv[variable]; path.IsAbs(name) {
			sources = append(sources, name)
		}
	}
	for _, source := range slices.Compact(slices.Sorted(slices.Values(append(sources, "")))) {
		certificates = append(certificates, decodeBundle(s.read(source))...)
	}
	seen := map[string]bool{}
	certificates = slices.DeleteFunc(certificates, func(der []byte) bool {
		known := seen[string(der)]
		seen[string(der)] = true
		return known
	})
	if authority == nil {
		link := s.links[""]
		return cmp.Or(s.write(link+".new", encodeBundle(certificates)), s.sandbox.FS.Rename(link+".new", link))
	}
	bundle, keyStore := s.sandbox.Scratch+"/ca-bundle.pem", s.sandbox.Scratch+"/ca-bundle.jks"
	err = errors.Join(s.write(bundle, encodeBundle(certificates)), s.write(keyStore, encodeKeyStore(certificates)))
	for _, link := range s.links {
		if err == nil {
			err = cmp.Or(s.sandbox.FS.Symlink(bundle, link+".new"), s.sandbox.FS.Rename(link+".new", link))
		}
	}
	if err == nil {
		// Java prints a line whenever this is set, so it is not set from the start. Options of the sandbox's own come later, and win.
		options := strings.TrimSpace("-Djavax.net.ssl.trustStore=" + keyStore + " " + s.sandbox.Env["JAVA_TOOL_OPTIONS"])
		s.sandbox.LaterEnv.Store(&map[string]string{"JAVA_TOOL_OPTIONS": options})
	}
	return err
}

// create writes a file before any process runs.
func (s *trustStore) create(name string, content []byte) error {
	file, err := s.sandbox.FS.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// write replaces a file that processes may be reading.
func (s *trustStore) write(name string, content []byte) error {
	return workspace.Replace(s.sandbox.FS, name, bytes.NewReader(content), 0o644)
}

// readBundle reads a file, and closes it.
func readBundle(file io.ReadCloser) []byte {
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxBundleBytes)) // what was read is of use
	return text
}

// decodeBundle returns the certificates in a PEM file, and nothing else of it.
func decodeBundle(text []byte) (certificates [][]byte) {
	for block, rest := pem.Decode(bytes.TrimPrefix(text, []byte("\ufeff"))); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, block.Bytes)
		}
	}
	return certificates
}

func encodeBundle(certificates [][]byte) (text []byte) {
	for _, der := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return text
}
