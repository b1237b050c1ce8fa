//go:build !unix

package natstest

import (
	"errors"
	"fmt"
	"os"
)

func signalLameDuck(*os.Process) error {
	return fmt.Errorf("%w: this system has no signal for it", errors.ErrUnsupported)
}
