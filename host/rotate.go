package host

import (
	"crypto/tls"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"

	"github.com/sandhost/sandhost/host/config"
)

// rotatedFiles holds the TLS certificate and the audit log, both of which a reload rotates.
type rotatedFiles struct {
	cfg         *config.Config
	certificate atomic.Pointer[tls.Certificate]
	audit       auditFile
}

func newRotatedFiles(cfg *config.Config, log *slog.Logger) *rotatedFiles {
	return &rotatedFiles{cfg: cfg, audit: auditFile{log: log}}
}

// reopen reads the certificate and opens the audit log. On an error neither changes.
func (f *rotatedFiles) reopen() error {
	certificate, err := loadCertificate(f.cfg)
	if err != nil {
		return err
	}
	if path := f.cfg.Server.AuditLog; path != "" {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return f.cfg.Errorf([]string{"server", "audit_log"}, "%w", err)
		}
		f.audit.use(file)
	}
	f.certificate.Store(certificate)
	return nil
}

func (f *rotatedFiles) close() { f.audit.use(nil) }

func (f *rotatedFiles) hasCertificate() bool { return f.cfg.Server.TLSCert != "" }

// loadCertificate returns nil where TLS is off.
func loadCertificate(cfg *config.Config) (*tls.Certificate, error) {
	if cfg.Server.TLSCert == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(cfg.Server.TLSCert, cfg.Server.TLSKey)
	if err != nil {
		return nil, cfg.Errorf([]string{"server", "tls_cert"}, "%w", err)
	}
	return &certificate, nil
}

// withTLS gives each connection the certificate then in force, unless TLS is off.
func (f *rotatedFiles) withTLS(l net.Listener) net.Listener {
	if !f.hasCertificate() {
		return l
	}
	return tls.NewListener(l, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return f.certificate.Load(), nil
	}})
}

// auditFile is the audit log's file, which can be replaced between records.
type auditFile struct {
	log *slog.Logger

	mu      sync.Mutex
	file    *os.File
	failing bool
}

func (a *auditFile) use(file *os.File) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.file.Close() // there may be none
	a.file = file
}

// Write tells the server's log when records start to be lost.
func (a *auditFile) Write(record []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	n, err := a.file.Write(record)
	if err != nil && !a.failing {
		a.log.Error("the audit log cannot be written, and is losing records", "error", err)
	}
	a.failing = err != nil
	return n, err
}

// auditLogger returns nil if the server keeps no audit log.
func (f *rotatedFiles) auditLogger() *slog.Logger {
	if f.cfg.Server.AuditLog == "" {
		return nil
	}
	return withoutToken(slog.New(slog.NewJSONHandler(&f.audit, &slog.HandlerOptions{ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
		switch {
		case len(groups) > 0:
		case attr.Key == slog.LevelKey:
			return slog.Attr{}
		case attr.Key == slog.MessageKey:
			attr.Key = "action"
		}
		return attr
	}})), f.cfg.Auth.Token)
}
