package natstest

import "syscall"

// dieWithParent has the child killed when this process ends, so that a test that crashes or times
// out leaves no servers behind.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
