package host

import (
	"crypto/tls"
	"log/slog"
	"net"
	"os"
	"sync"

	"github.com/sandhost/sandhost/host/config"
)

// openFiles reads the TLS certificate and opens the audit log: at the start,
// and at each reload, which is how both are rotated. On an error neither changes.
func (s *Server) openFiles() error {
	cfg := s.opts.Config
	certificate, err := loadCertificate(cfg)
	if err != nil {
		return err
	}
	if cfg.Server.AuditLog != "" {
		file, err := os.OpenFile(cfg.Server.AuditLog, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return cfg.Errorf([]string{"server", "audit_log"}, "%w", err)
		}
		if s.audit == nil {
			s.audit = &auditFile{log: s.opts.Log}
		}
		s.audit.use(file)
	}
	s.certificate.Store(certificate)
	return nil
}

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
func (s *Server) withTLS(l net.Listener) net.Listener {
	if s.opts.Config.Server.TLSCert == "" {
		return l
	}
	return tls.NewListener(l, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return s.certificate.Load(), nil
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

// logger returns nil for a nil auditFile.
func (a *auditFile) logger(cfg *config.Config) *slog.Logger {
	if a == nil {
		return nil
	}
	return withoutToken(slog.New(slog.NewJSONHandler(a, &slog.HandlerOptions{ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
		switch {
		case len(groups) > 0:
		case attr.Key == slog.LevelKey:
			return slog.Attr{}
		case attr.Key == slog.MessageKey:
			attr.Key = "action"
		}
		return attr
	}})), cfg.Auth.Token)
}
