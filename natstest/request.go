package natstest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/reprise-go/reprise/internal/wire"
)

// errRefused marks a failure that a retry would not change.
var errRefused = errors.New("the server refused")

// request calls the JetStream API over a connection of its own. It does not use this module's
// client, since that is the code under test.
func (c *child) request(ctx context.Context, api, body string) error {
	const inbox = "_INBOX.natstest"
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	conn, err := c.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()

	login := wire.Credentials{User: c.server.cfg.User, Password: c.server.cfg.Password}
	out := wire.AppendConnect(nil, &wire.Connect{Name: "natstest", Echo: true, Credentials: login})
	out = wire.AppendSub(out, inbox, "", 1)
	out = wire.AppendPub(out, &wire.Pub{Subject: "$JS.API." + api, Reply: inbox, Data: []byte(body)})

	var parser wire.Parser
	for {
		f, err := readFrame(conn, &parser)
		if err != nil {
			return fmt.Errorf("no answer to %s: %w", api, err)
		}
		switch f.Op {
		case wire.OpInfo:
			if info, err := wire.ParseInfo(f.Text); err == nil && info.TLSRequired {
				return fmt.Errorf("%w a connection without TLS", errRefused)
			}
			if _, err := conn.Write(out); err != nil {
				return err
			}
			out = nil
		case wire.OpErr:
			return fmt.Errorf("%w Config.User: %s", errRefused, f.Text)
		case wire.OpMsg:
			return responseError(api, f.Data())
		default:
		}
	}
}

func readFrame(r io.Reader, parser *wire.Parser) (*wire.Frame, error) {
	for f := new(wire.Frame); ; {
		if ok, err := parser.Next(f); ok || err != nil {
			return f, err
		}
		n, err := r.Read(parser.Space())
		if n == 0 && err != nil {
			return nil, err
		}
		parser.Filled(n)
	}
}

func responseError(api string, data []byte) error {
	const noPeers, unavailable = 10005, 10008
	var response struct {
		Error *struct {
			Code        int    `json:"err_code"`
			Description string `json:"description"`
		} `json:"error"`
	}
	if err := json.Unmarshal(data, &response); err != nil {
		return fmt.Errorf("unreadable answer to %s: %w", api, err)
	}
	switch e := response.Error; {
	case e == nil:
		return nil
	case e.Code == noPeers || e.Code == unavailable:
		return fmt.Errorf("%s: %s", api, e.Description)
	default:
		return fmt.Errorf("%w %s: %s", errRefused, api, e.Description)
	}
}
