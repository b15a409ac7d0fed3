package client

import "context"

// Plugins decodes the list of the plugins that the server is running.
func (c *Client) Plugins(ctx context.Context, list any) error {
	return c.call(ctx, "/v1/plugins", nil, list)
}
