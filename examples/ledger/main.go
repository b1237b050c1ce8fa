// Ledger posts entries to accounts, each account's entries in order. One account is locked for a
// while: its entries wait, while those of the others go on. It starts a server of its own. The
// worker is in worker.go; this file has the books and the set-up.
//
//	go run ./examples/ledger
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/reprise-go/reprise"
	"github.com/reprise-go/reprise/jetstream"
	"github.com/reprise-go/reprise/natstest"
)

var (
	accounts = []string{"alpha", "locked", "omega"}
	// A withdrawal that overtook a deposit would overdraw the account.
	amounts = []int{100, -70, 50, -80}
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	server, err := natstest.NewServer(ctx, nil)
	if err != nil {
		return err
	}
	defer server.Close()
	nc, err := reprise.Connect(ctx, server.URL(), nil)
	if err != nil {
		return err
	}
	defer nc.Close()
	js, err := jetstream.New(nc, nil)
	if err != nil {
		return err
	}
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: "LEDGER", Subjects: []string{"ledger.*"}}); err != nil {
		return err
	}
	for _, amount := range amounts {
		for _, account := range accounts {
			if _, err := js.Publish(ctx, "ledger."+account, []byte(strconv.Itoa(amount)), nil); err != nil {
				return err
			}
		}
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	b := &books{out: out, accounts: make(map[string]state), allPosted: stop}
	return work(ctx, js, b.post)
}

// books stand in for a database.
type books struct {
	out       io.Writer
	allPosted func()

	mu       sync.Mutex
	accounts map[string]state
	posted   int
}

type state struct {
	balance int
	// last is the stream sequence of the last entry that has been posted.
	last uint64
}

func (b *books) post(_ context.Context, m *jetstream.Msg) error {
	name, entry := strings.TrimPrefix(m.Subject(), "ledger."), m.Metadata()
	amount, err := strconv.Atoi(string(m.Data()))
	if err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	account, others := b.accounts[name], (len(accounts)-1)*len(amounts)
	switch {
	case entry.StreamSeq <= account.last:
		return nil // Delivery is at least once.
	case name == "locked" && amount == amounts[1] && (entry.NumDelivered < 3 || b.posted <= others): // Until the others are done.
		fmt.Fprintf(b.out, "%-6s %+4d  attempt %d: the account is locked\n", name, amount, entry.NumDelivered)
		return errors.New("the account is locked")
	}
	b.accounts[name] = state{account.balance + amount, entry.StreamSeq}
	fmt.Fprintf(b.out, "%-6s %+4d  balance %d\n", name, amount, account.balance+amount)
	if b.posted++; b.posted == len(accounts)*len(amounts) {
		b.allPosted()
	}
	return nil
}
