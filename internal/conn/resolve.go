package conn

import (
	"context"
	"math/rand/v2"
	"net"
	"time"
)

// HostDialer is the default dialer. It tries the addresses of a name in random
// order, so that clients spread over them even if DNS always answers alike.
type HostDialer struct {
	lookup func(ctx context.Context, host string) ([]string, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

// NewHostDialer returns a dialer that uses the system's resolver.
func NewHostDialer() HostDialer {
	return HostDialer{lookup: net.DefaultResolver.LookupHost, dial: new(net.Dialer).DialContext}
}

// DialContext returns the first link that opens, or else the first error.
func (d HostDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || isIP(host) {
		return d.dial(ctx, network, address)
	}
	ips, err := d.lookup(ctx, host)
	if err != nil {
		return nil, err
	}
	if len(ips) < 2 {
		return d.dial(ctx, network, address)
	}
	rand.Shuffle(len(ips), func(i, j int) { ips[i], ips[j] = ips[j], ips[i] })
	var first error
	for i, ip := range ips {
		socket, err := d.dialShare(ctx, len(ips)-i, network, net.JoinHostPort(ip, port))
		if err == nil {
			return socket, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// dialShare takes one share of the time that is left, so that an address that
// never answers leaves time for the others.
func (d HostDialer) dialShare(ctx context.Context, shares int, network, address string) (net.Conn, error) {
	if deadline, bounded := ctx.Deadline(); bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/time.Duration(shares))
		defer cancel()
	}
	return d.dial(ctx, network, address)
}
