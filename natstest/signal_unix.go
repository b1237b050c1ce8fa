//go:build unix

package natstest

import (
	"os"
	"syscall"
)

func signalLameDuck(p *os.Process) error { return p.Signal(syscall.SIGUSR2) }
