package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/reprise-go/reprise/natstest"
)

// serveVariable makes this program the server process of another run of it.
const serveVariable = "REPRISE_BENCH_SERVE"

type serverKind string

const (
	plainServer serverKind = "plain"
	tlsServer   serverKind = "tls"
	wsServer    serverKind = "websocket"
	threeNodes  serverKind = "cluster"
)

// The server process answers these subjects, so that the far end of a workload costs the client nothing.
const (
	echoSubject  = "echo"
	floodSubject = "flood" // The request is "messages size subjects".
)

// serve runs until its standard input closes, which it does however the parent ends.
func serve(ctx context.Context, kind serverKind) error {
	dir, err := os.MkdirTemp("", "reprise-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	cfg := &natstest.Config{Text: "max_payload: 2MB\nmax_pending: 1GB\n", WebSocket: kind == wsServer}
	var at endpoint
	if kind == tlsServer {
		file := filepath.Join(dir, "server.pem")
		if at.Certificate, err = writeCertificate(file); err != nil {
			return err
		}
		cfg.Text += fmt.Sprintf("tls { cert_file: %q, key_file: %[1]q }\n", filepath.ToSlash(file))
	}
	var first *natstest.Server
	if kind == threeNodes {
		cluster, err := natstest.NewCluster(ctx, cfg)
		if err != nil {
			return err
		}
		defer cluster.Close()
		first = cluster.Servers()[0]
	} else {
		if first, err = natstest.NewServer(ctx, cfg); err != nil {
			return err
		}
		defer first.Close()
	}
	at.Addr, at.Monitor, at.WebSocket = first.Addr(), first.MonitorURL(), first.WebSocketURL()
	far, err := dialFloor(ctx, at)
	if err != nil {
		return err
	}
	defer far.close()
	fmt.Fprintf(far.w, "UNSUB 1\r\nSUB %s 2\r\nSUB %s 3\r\n", echoSubject, floodSubject)
	if err := far.flush(ctx); err != nil {
		return err
	}
	go answer(far)
	if err := json.NewEncoder(os.Stdout).Encode(at); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// answer replies to echo and flood requests until the connection closes.
func answer(far *floor) {
	for far.next() == nil {
		if string(far.subject) == echoSubject {
			far.write(string(far.reply), "", far.body)
			continue
		}
		var messages, size, width int
		if _, err := fmt.Sscan(string(far.body), &messages, &size, &width); err != nil {
			return
		}
		data, subjects := make([]byte, size), fanSubjects(width)
		for i := range messages {
			far.write(subjects[i%width], "", data)
		}
	}
}

// writeCertificate writes a self-signed certificate for loopback with its key, and returns the certificate.
func writeCertificate(file string) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	return cert, os.WriteFile(file, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}), cert...), 0o600)
}
