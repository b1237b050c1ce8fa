package ws

import (
	"fmt"
	"net/http"
)

// maxAnswer bounds the status line and headers of an HTTP answer.
const maxAnswer = 64 << 10

// StatusError is an HTTP answer that refuses a tunnel or an upgrade.
type StatusError struct {
	// Request names what was refused.
	Request string
	Code    int
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%s was answered with HTTP status %d %s", e.Request, e.Code, http.StatusText(e.Code))
}
