package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandhost/sandhost/host/config"
)

// healthTime is within the five seconds that the image gives its health check.
const healthTime = 4 * time.Second

func healthCommand() *cobra.Command {
	cmd, f := settingsCommand("health", "Ask the running server whether it is up", health)
	cmd.Flags().StringVar(&f.Listen, "listen", "", "ask at `HOST:PORT`, for a server that was given this flag")
	return cmd
}

// health finds the server by its settings, so that a container's check follows its port and TLS.
func health(ctx context.Context, cfg *config.Config) error {
	host, port, _ := net.SplitHostPort(cfg.Server.Listen) // checked with the configuration
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	scheme := "http"
	if cfg.Server.TLSCert != "" {
		scheme = "https"
	}
	url := scheme + "://" + net.JoinHostPort(host, port) + "/healthz"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	// The certificate is for the server's public name, and nothing secret is sent. No proxy is asked.
	client := http.Client{Timeout: healthTime, Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
	reply, err := client.Do(request)
	if err != nil {
		return fmt.Errorf("no server answers: %w", err)
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", url, reply.Status)
	}
	fmt.Println("ok:", url)
	return nil
}
