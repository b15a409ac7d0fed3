package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// startPatience is the most that a server lets a service take to start.
const startPatience = time.Hour

// URL prints the URL of a port, or of a service once that listens.
func (c *Client) URL(ctx context.Context, target string) error {
	if CheckName(target) != nil {
		return fmt.Errorf("%.200q is neither a port nor the name of a service", target)
	}
	var link struct {
		URL   string `json:"url"`
		NoURL string `json:"no_url"`
	}
	var err error
	if strings.Trim(target, "0123456789") == "" {
		err = c.call(ctx, "/v1/ports/"+target, nil, &link)
	} else {
		_, err = c.exchange(ctx, "/v1/services/"+target+"/start", startPatience, struct{}{}, &link)
	}
	if err != nil {
		return err
	} else if link.URL == "" {
		return errors.New(link.NoURL)
	}
	_, err = fmt.Fprintln(c.std.Out, OneLine(link.URL))
	return err
}
