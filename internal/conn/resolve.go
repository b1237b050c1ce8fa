package conn

import (
	"context"
	"math/rand/v2"
	"net"
)

// resolve returns the addresses of a host and port, in the order in which to try them. They
// are shuffled, so that clients spread over them even if DNS always answers alike.
func (c *Conn) resolve(ctx context.Context, address string) ([]string, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || c.cfg.LookupHost == nil || isIP(host) {
		return []string{address}, err
	}
	ctx, cancel := context.WithTimeout(ctx, c.cfg.ConnectTimeout)
	defer cancel()
	ips, err := c.cfg.LookupHost(ctx, host)
	if err != nil {
		return nil, err
	}
	addresses := make([]string, len(ips))
	for i, ip := range ips {
		addresses[i] = net.JoinHostPort(ip, port)
	}
	if !c.cfg.KeepOrder {
		rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	}
	return addresses, nil
}
